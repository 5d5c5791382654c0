use super::super::cache::Key;
use super::super::source::Source;
use super::*;

fn entries(cache: &Path) -> Vec<PathBuf> {
    let list = |directory: &Path| fs::read_dir(directory).unwrap().map(|e| e.unwrap().path());
    list(cache).flat_map(|shard| list(&shard)).collect()
}

#[test]
fn a_hit_starts_no_child_and_keeps_the_log() {
    let rig = Rig::new();
    let source = "#warning included in all copies\n#define J(a) k##a\nkernel void J(1)() {}";
    let first = rig.build(source, "");
    assert_ne!(rig.runs(), 0);
    let second = rig.build(source, "");
    assert_eq!(rig.runs(), 0);
    assert!(second.log.contains("all copies"));
    assert_eq!(first.log, second.log);
    assert_eq!(success(first).to_bytes(), success(second).to_bytes());
}

#[test]
fn options_target_and_toolchain_are_in_the_key() {
    let rig = Rig::new();
    let source = "#ifdef cl_khr_icd\nkernel void NAME() {}\n#endif";
    for name in ["a", "b"] {
        let binary = success(rig.build(source, &format!("-DNAME={name}")));
        assert_eq!(kernel_names(&binary), [name]);
    }
    let mut target = gfx1100();
    target.extensions.retain(|name| *name != "cl_khr_icd");
    let options = parsed("-DNAME=a", Stage::Build);
    let outcome = rig.compiler().build(source.as_bytes(), &options, &target);
    assert_eq!(kernels(&success(outcome)), []);
    rig.set_tools("echo upgraded >&2", "");
    assert!(rig.build(source, "-DNAME=a").log.contains("upgraded"));
}

#[test]
fn changed_and_shadowed_headers_are_seen() {
    let rig = Rig::new();
    let [early, late] = ["early", "late"].map(|name| rig.path(name));
    let options = format!("-I '{}' -I '{}'", early.display(), late.display());
    let build = || success(rig.build("#include <name.h>\nkernel void NAME() {}", &options));
    for (directory, name) in [(&late, "aa"), (&late, "bb"), (&early, "cc")] {
        write_file(&directory.join("name.h"), &format!("#define NAME {name}"));
        assert_eq!(kernel_names(&build()), [name]);
    }
    rig.runs();
    assert_eq!(kernel_names(&build()), ["cc"]);
    assert_eq!(rig.runs(), 1, "only the front end runs again");
}

#[test]
fn a_header_that_shadows_clangs_own_is_seen() {
    let rig = Rig::new();
    let options = format!("-I '{}'", rig.path("include").display());
    let build = || success(rig.build("kernel void NAME() {}", &options));
    assert_eq!(kernel_names(&build()), ["NAME"]);
    let header = "#include_next <opencl-c-base.h>\n#define NAME renamed";
    write_file(&rig.path("include").join("opencl-c-base.h"), header);
    assert_eq!(kernel_names(&build()), ["renamed"]);
}

#[test]
fn a_header_that_appears_is_seen_however_it_is_asked_for() {
    let rig = Rig::new();
    for (question, header) in [("__has_include", "a.h"), ("JOIN(__has_, include)", "b.h")] {
        let header = rig.path(header);
        let source = format!(
            "#define JOIN(a, b) a##b\n#if {question}(\"{}\")\nkernel void k() {{}}\n#endif",
            header.display()
        );
        let outcome = rig.build(&source, "");
        assert_eq!(outcome.log, "");
        assert_eq!(kernels(&success(outcome)), []);
        write_file(&header, "");
        assert_eq!(kernel_names(&success(rig.build(&source, ""))), ["k"]);
    }
}

#[test]
fn the_clock_is_read_on_every_build() {
    let rig = Rig::new();
    rig.set_tools(&format!(". '{}'", rig.path("clock").display()), "");
    for (seconds, time) in [(1, "00:00:01"), (2, "00:00:02")] {
        write_file(
            &rig.path("clock"),
            &format!("export SOURCE_DATE_EPOCH={seconds}"),
        );
        for name in ["__TIME__", "JOIN(__TI, ME__)"] {
            let source = format!("#define JOIN(a, b) a##b\nkernel void k() {{ printf({name}); }}");
            offset_of(&payload(&success(rig.build(&source, ""))), time.as_bytes());
        }
    }
}

#[test]
fn every_spelling_of_an_include_is_noticed() {
    let self_contained = |text: &str| {
        let options = Options::default();
        Source::new(text.as_bytes(), &[], &options)
            .unwrap()
            .looks_self_contained()
    };
    for text in [
        "#include X",
        " # \tinclude_next<a>",
        "#/**/include X",
        "#\\\ninclude X",
        "#inc\\\r\nlude X",
        "#inc??/\nlude X",
        "#\x0cinclude X",
        "%:import X",
        "%\\\n:include X",
        "??=embed X",
    ] {
        assert!(!self_contained(text), "{text:?}");
    }
    for text in [
        "// include me",
        "#if A\n#else\n#endif",
        "#define A(i) #i i##index",
    ] {
        assert!(self_contained(text), "{text:?}");
    }
}

#[test]
fn a_damaged_or_unwritable_cache_only_costs_time() {
    let rig = Rig::new();
    let expected = success(rig.build(EMPTY_KERNEL, "")).to_bytes();
    let runs_when_empty = rig.runs();
    for entry in entries(&rig.path("cache")) {
        let mut bytes = fs::read(&entry).unwrap();
        bytes[32] ^= 1;
        fs::write(entry, bytes).unwrap();
    }
    assert_eq!(success(rig.build(EMPTY_KERNEL, "")).to_bytes(), expected);
    assert_eq!(rig.runs(), runs_when_empty);
    fs::remove_dir_all(rig.path("cache")).unwrap();
    write_file(&rig.path("cache"), "not a directory");
    assert_eq!(success(rig.build(EMPTY_KERNEL, "")).to_bytes(), expected);
}

#[test]
fn the_size_is_bounded_and_what_is_in_use_stays() {
    let directory = TempDir::new().unwrap();
    let cache = Cache {
        limit: 1 << 20,
        ..cache_in(Some(directory.path()))
    };
    cache.store(Key::of("in use"), b"kept");
    for number in 0..300 {
        cache.store(Key::of(number), &[0; 10_000]);
        assert_eq!(cache.load(Key::of("in use")).as_deref(), Some(&b"kept"[..]));
    }
    cache.store(Key::of("too large"), &[0; 1 << 20]);
    let sizes = entries(directory.path()).into_iter();
    let total: u64 = sizes.map(|path| path.metadata().unwrap().len()).sum();
    assert!((cache.limit / 2..=cache.limit).contains(&total), "{total}");
}

#[test]
fn readers_never_see_half_an_entry() {
    let directory = TempDir::new().unwrap();
    let key = Key::of("contested");
    std::thread::scope(|scope| {
        for writer in 0..4u8 {
            let cache = cache_in(Some(directory.path()));
            scope.spawn(move || {
                for _ in 0..50 {
                    cache.store(key, &[writer; 20_000]);
                    let seen = cache.load(key).unwrap();
                    assert_eq!(seen, [seen[0]; 20_000]);
                }
            });
        }
    });
    assert_eq!(entries(directory.path()).len(), 1);
}

#[test]
fn the_environment_places_the_cache() {
    let place = |variables: &[(&str, &str)]| {
        let lookup = |name: &str| Some(variables.iter().find(|v| v.0 == name)?.1.into());
        Cache::from_environment(lookup).directory
    };
    let home = ("HOME", "/h");
    assert_eq!(
        place(&[home, ("XDG_CACHE_HOME", "/x")]),
        Some("/x/rescl".into())
    );
    assert_eq!(
        place(&[home, ("XDG_CACHE_HOME", "x")]),
        Some("/h/.cache/rescl".into())
    );
    assert_eq!(place(&[home, ("RESCL_CACHE", "off")]), None);
    assert_eq!(place(&[]), None);
}

#[test]
fn the_device_libraries_are_read_only_for_a_new_function() {
    let rig = Rig::new();
    let read = rig.path("read");
    rig.set_tools(
        &format!(
            "case \"$*\" in *opencl.bc*) touch '{}';; esac",
            read.display()
        ),
        "",
    );
    for (value, reads) in [
        ("exp(*p)", true),
        ("1 + exp(*p)", false),
        ("log(*p)", true),
        ("exp(log(*p))", false),
    ] {
        success(rig.build(
            &format!("kernel void k(global float *p) {{ *p = {value}; }}"),
            "",
        ));
        assert_eq!(fs::remove_file(&read).is_ok(), reads, "{value}");
    }
}

#[test]
fn a_repeated_link_starts_no_child() {
    let (rig, target) = (Rig::new(), gfx1100());
    let link = |name: &str| {
        let source = format!("kernel void {name}() {{}}");
        let options = parsed("", Stage::Compile);
        let object = success(
            rig.compiler()
                .compile(source.as_bytes(), &[], &options, &target),
        );
        rig.runs();
        let linked = success(
            rig.compiler()
                .link(&[&object], &parsed("", Stage::Link), &target),
        );
        assert_eq!(kernel_names(&linked), [name]);
        rig.runs() > 0
    };
    assert_eq!(["a", "b", "a"].map(link), [true, true, false]);
}
