//! A finding has the right file, line and text wherever its source came from.

use std::fs;

use serde_json::{Value, json};

use crate::khronos::{TRANSLATED, through_spirv};
use crate::support::{DRM, Scratch};

/// The file, line and text of each finding.
fn places(files: &[(&str, &[u8])], arguments: &[&str]) -> Value {
    let scratch = Scratch::new();
    scratch.compile("programs/run_kernels", "run_kernels", &[]);
    fs::create_dir(scratch.path("headers")).unwrap();
    for (name, content) in files {
        fs::write(scratch.path(name), content).unwrap();
    }
    let (_, findings) = scratch.check(DRM, &[&["--", "./run_kernels"], arguments].concat());
    let sources = findings.iter().map(|it| &it["source"]);
    sources.map(|it| json!([it["file"], it["line"], it["text"]])).collect()
}

#[test]
fn includes_line_directives_line_ends_and_latin_1() {
    let source = b"#include \"store.h\"\r\n\
        kernel void several(global int *out) {\r\n\
        \tout[64] = 1; /* caf\xe9 */\r\n\
        store(out); \\\r\n\
        out[66] = 1;\r\n\
        #line 500\r\n\
        out[67] = 1;\r\n\
        #line 20 \"template.cl\"\r\n\
        \r\n\
        out[68] = 1;\r\n\
        }";
    let header = b"\nvoid store(global int *to) { to[65] = 1; }\n";
    assert_eq!(
        places(&[("a.cl", source), ("headers/store.h", header)], &["-o", "-I headers", "a.cl"]),
        json!([
            ["<source>", 3, "\tout[64] = 1; /* caf\u{fffd} */"],
            ["headers/store.h", 2, "void store(global int *to) { to[65] = 1; }"],
            ["<source>", 5, "out[66] = 1;"],
            ["<source>", 500, "out[67] = 1;"],
            ["template.cl", 21, "out[68] = 1;"],
        ])
    );
}

#[test]
fn linked_sources_and_embedded_headers() {
    let first = b"#include \"headers/inline.h\"\n\
        kernel void linked(global int *out) {\n\
        int few[2]; out[64] = 1;\n\
        from_header(out); from_library(few);\n\
        }";
    let second = b"\nvoid from_library(int *to) {\nto[2] = 1;\n}";
    let header =
        b"void from_library(int *to);\nstatic void from_header(global int *to) { to[65] = 1; }";
    let files: [(_, &[u8]); 3] = [("a.cl", first), ("b.cl", second), ("headers/inline.h", header)];
    assert_eq!(
        places(&files, &["-h", "headers/inline.h", "a.cl", "b.cl"]),
        json!([
            ["<source>", 3, "int few[2]; out[64] = 1;"],
            ["headers/inline.h", 2, "static void from_header(global int *to) { to[65] = 1; }"],
            ["<source>", 3, "to[2] = 1;"],
        ])
    );
}

#[test]
fn a_mistake_in_a_system_header_has_the_line_that_led_to_it() {
    let source = b"#include \"include/sycl/a.h\"\n\
        void own(global int *out) { out[66] = 1; }\n\
        kernel void through_headers(global int *out) {\n\
        outer(out, 64);\n\
        outer(out + 1, 64);\n\
        calling_back(out);\n\
        }";
    let header = b"void own(global int *);\n\
        static void inner(volatile global int *to) { *to = 1; }\n\
        static void outer(global int *to, int index) { inner(to + index); }\n\
        static void calling_back(global int *to) { own(to); }";
    let scratch = Scratch::new();
    scratch.compile("programs/run_kernels", "run_kernels", &[]);
    fs::create_dir_all(scratch.path("include/sycl")).unwrap();
    fs::write(scratch.path("include/sycl/a.h"), header).unwrap();
    fs::write(scratch.path("a.cl"), source).unwrap();
    // With -O1 the module has them inlined.
    for (options, variables) in [("-g", &[][..]), ("-g -O1", &through_spirv())] {
        let mut command = scratch.run(DRM, &["--check-json=out.json", "--", "./run_kernels"]);
        command.args(["-o", &format!("-I . {options}"), "a.cl"]).envs(variables.iter().copied());
        let (outcome, findings) = scratch.findings_of(&mut command);
        assert_eq!(outcome.stderr.contains(TRANSLATED), !variables.is_empty());
        let places =
            findings.iter().map(|it| json!([it["source"]["line"], it["source"]["function"]]));
        let expected = json!([[4, "through_headers"], [5, "through_headers"], [2, "own"]]);
        assert_eq!(places.collect::<Value>(), expected, "{options}");
    }
}
