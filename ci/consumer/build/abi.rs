//! Turns the committed bindings into checks that a C compiler makes against the real headers.

use regex::Regex;
use std::collections::BTreeSet;

const FUNCTIONS: &str = include_str!("../../../cuda-event-sys/src/bindings/functions.rs");
const TYPES: &str = include_str!("../../../cuda-event-sys/src/bindings/types.rs");

fn c_type(rust: &str) -> String {
    if let Some(target) = rust.strip_prefix("*mut ") {
        return format!("{} *", c_type(target));
    }
    if let Some(target) = rust.strip_prefix("*const ") {
        return format!("{} const *", c_type(target));
    }
    match rust.trim_start_matches("::core::ffi::c_") {
        "uint" => "unsigned",
        "uchar" => "unsigned char",
        "ulonglong" => "unsigned long long",
        "usize" => "size_t",
        "f32" => "float",
        "cudaMemcpyKind" => "enum cudaMemcpyKind",
        "cudaStreamCaptureMode" => "enum cudaStreamCaptureMode",
        "cudaStreamCaptureStatus" => "enum cudaStreamCaptureStatus",
        same => same,
    }
    .into()
}

/// Returns C that compiles only if every signature is right, and Rust that lists our values
/// beside the C compiler's. What an older toolkit does not declare is left out.
pub fn checks(headers: &str) -> Result<(String, String), regex::Error> {
    let declared: BTreeSet<&str> =
        Regex::new(r"\w+")?.find_iter(headers).map(|word| word.as_str()).collect();
    let (mut c, mut signatures) =
        (String::from("#include <cuda.h>\n#include <cuda_runtime_api.h>\n"), 0);
    let (mut values, mut used_types) = (Vec::new(), BTreeSet::new());

    for function in Regex::new(r"\[(.*)\] fn \w+\((.*)\) -> (.*);")?.captures_iter(FUNCTIONS) {
        let (_, [symbols, arguments, output]) = function.extract();
        let inputs: Vec<&str> = arguments
            .split(", ")
            .filter_map(|argument| Some(argument.split_once(": ")?.1))
            .collect();
        let parameters = inputs.iter().map(|input| c_type(input)).reduce(|a, b| a + ", " + &b);
        let signature = format!("{} ({})", c_type(output), parameters.as_deref().unwrap_or("void"));
        for symbol in symbols.split('"').filter(|symbol| declared.contains(symbol)) {
            c += &format!(
                "_Static_assert(__builtin_types_compatible_p(__typeof__({symbol}), {signature}), \"{symbol}\");\n"
            );
            used_types
                .extend(inputs.iter().chain([&output]).filter_map(|name| name.rsplit(' ').next()));
            signatures += 1;
        }
    }
    for name in used_types.into_iter().filter(|name| !name.ends_with("c_void")) {
        values.push((format!("sizeof({})", c_type(name)), format!("size_of::<{name}>()")));
        values.push((format!("_Alignof({})", c_type(name)), format!("align_of::<{name}>()")));
    }
    for constant in Regex::new(r"pub const (\w+): (\w+) =")?.captures_iter(TYPES) {
        let (_, [name, owner]) = constant.extract();
        if declared.contains(name) && !name.ends_with("_VERSION") && !name.ends_with("_MAX") {
            values.push((
                name.into(),
                if owner == "u32" { name.into() } else { format!("{owner}::{name}.0") },
            ));
        }
    }
    for name in
        ["CU_STREAM_LEGACY", "CU_STREAM_PER_THREAD", "cudaStreamLegacy", "cudaStreamPerThread"]
    {
        values.push((name.into(), name.into()));
    }

    c += "const long long abi_values[] = {\n";
    c.extend(values.iter().map(|(expression, _)| format!("(long long){expression},\n")));
    let ours: Vec<String> =
        values.iter().map(|(name, rust)| format!("({name:?}, {rust} as i64)")).collect();
    let rust = format!(
        "const VALUES: usize = {};\nconst SIGNATURES: usize = {signatures};\n\
         const EVENT_FUNCTIONS: &[&str] = &{:?};\n\
         fn our_values() -> [(&'static str, i64); VALUES] {{ [{}] }}\n",
        values.len(),
        event_functions(headers)?,
        ours.join(",\n"),
    );
    Ok((c + "};\n", rust))
}

/// The unversioned names of the functions that take or return an event.
fn event_functions(headers: &str) -> Result<Vec<&str>, regex::Error> {
    let declaration =
        Regex::new(r"CUDA(?:RT)?API (cu[A-Za-z]+)\w*\s*\([^;]*\b(?:CUevent|cudaEvent_t)\b")?;
    let names: BTreeSet<&str> =
        declaration.captures_iter(headers).map(|found| found.extract::<1>().1[0]).collect();
    Ok(names.into_iter().collect())
}
