use super::*;

const CALLER: &str =
    "int twice(int); kernel void k(global int *p) { printf(\"a\"); *p = twice(*p); }";
const CALLEE: &str = "int twice(int n) { printf(\"b%d\", n); return 2 * n; }";

fn compile_with(source: &str, headers: &[(&str, &str)], options: &str) -> Outcome {
    let header = |&(name, source): &(&str, &str)| Header {
        name: name.into(),
        source: source.into(),
    };
    let headers: Vec<_> = headers.iter().map(header).collect();
    let options = parsed(options, Stage::Compile);
    UNCACHED.compile(source.as_bytes(), &headers, &options, &gfx1100())
}

fn object(source: &str, options: &str) -> Binary {
    success(compile_with(source, &[], options))
}

pub(super) fn link_with(inputs: &[&Binary], options: &str) -> Outcome {
    UNCACHED.link(inputs, &parsed(options, Stage::Link), &gfx1100())
}

#[test]
fn objects_and_libraries_link_after_a_round_trip() {
    let stored = |binary: Binary| Binary::from_bytes(&binary.to_bytes(), &gfx1100()).unwrap();
    let caller = stored(object(
        CALLER,
        "-cl-kernel-arg-info -g -cl-denorms-are-zero",
    ));
    let parts = [CALLEE, "kernel void other() {}"].map(|source| object(source, "-cl-std=CL3.0"));
    let library = stored(success(link_with(
        &[&parts[0], &parts[1]],
        "-create-library",
    )));
    assert_eq!(
        [caller.kind(), library.kind()],
        [BinaryKind::Object, BinaryKind::Library]
    );
    assert!(library.code_object().is_none());
    let outcome = link_with(&[&caller, &library], "");
    assert_eq!(outcome.log, "");
    let program = success(outcome);
    assert_eq!(kernel_names(&program), ["k", "other"]);
    assert_eq!(kernels(&program)[0].args[0].name.as_deref(), Some("p"));
    failure(
        link_with(&[&program], ""),
        Failure::Failed,
        "only objects and libraries",
    );
}

#[test]
fn missing_and_repeated_symbols_are_named() {
    let (caller, callee) = (object(CALLER, ""), object(CALLEE, ""));
    let kernel_caller = "kernel void twice(int); kernel void k() { twice(1); }";
    for outcome in [
        link_with(&[&object(kernel_caller, "")], ""),
        build_with(&UNCACHED, kernel_caller, ""),
        link_with(&[&caller], ""),
        link_with(&[&callee, &callee], ""),
        build_with(&UNCACHED, CALLER, ""),
    ] {
        let log = failure(outcome, Failure::Failed, "twice");
        assert!(!log.contains('/'), "{log}");
    }
    failure(link_with(&[], ""), Failure::Failed, "nothing to link");
}

#[test]
fn embedded_headers_come_before_files() {
    let directory = TempDir::with_prefix("with space ").unwrap();
    write_file(&directory.path().join("a.h"), "#error on disk");
    write_file(&directory.path().join("disk.h"), "#define DISK 1");
    let headers = [
        ("a.h", "\u{feff}#include \"sub dir/it's.h\"\n"),
        ("a.h", "#error second of the name"),
        (
            "sub dir/it's.h",
            "#include \"beside.h\"\n#include <disk.h>\n",
        ),
        ("sub dir/beside.h", "#define BESIDE 1"),
        ("../up.h", "#define UP 1"),
        ("/no/such/place.h", "#define ABSOLUTE 1"),
        ("Cargo.toml", "#define SHADOW 1"),
    ];
    let source = "#include <a.h>\n#include \"../up.h\"\n#include \"/no/such/place.h\"
        #include \"Cargo.toml\"\nconstant int sum = DISK + BESIDE + UP + ABSOLUTE + SHADOW;";
    let options = format!("-I \"{}\"", directory.path().display());
    assert_eq!(
        success(compile_with(source, &headers, &options)).kind(),
        BinaryKind::Object
    );
}

#[test]
fn the_log_names_an_embedded_header() {
    let outcome = compile_with("#include \"x/y.h\"", &[("x/y.h", "\nwrong")], "");
    let log = failure(outcome, Failure::Failed, "x/y.h:2:1: error");
    assert!(!log.contains("rescl-"), "{log}");
    failure(
        compile_with("", &[("a\nb", "")], ""),
        Failure::Failed,
        "header name",
    );
}
