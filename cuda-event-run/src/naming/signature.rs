//! Picks out the parts of a demangled name that say what a kernel does.

/// Namespaces that tell nothing.
const PLAIN_NAMESPACES: &[&str] = &["at", "native", "c10", "detail", "internal", "impl", "std"];
const PLAIN_NAMESPACE_STARTS: &[&str] = &["(", "_", "CUB_", "THRUST_"];

/// Templates that only carry pointers, shapes or strides. Nothing inside them is of interest.
const CONTAINERS: &[&str] = &[
    "Array",
    "Layout",
    "OffsetCalculator",
    "TensorInfo",
    "TrivialOffsetCalculator",
    "array",
    "integral_constant",
    "tuple",
];

/// The starts of names that libraries put around the operation of nearly every kernel.
const WRAPPERS: &[&str] = &[
    "AUnaryFunctor",
    "BUnaryFunctor",
    "BinaryFunctor",
    "CollectiveMma",
    "FusedOptimizerTensorListMetadata",
    "LoadWith",
    "ReduceOp",
    "StoreWith",
    "TensorIterator",
    "TensorList",
    "__nv_dl_",
    "__nv_hdl_",
    "cublasGemv",
    "enable_",
    "func_wrapper_t",
    "gpu_index_kernel",
    "gpu_kernel",
];

const KEYWORDS: &[&str] = &["const", "false", "lambda", "operator", "true", "void", "volatile"];

/// The types of elements, from the most telling to the least. Beside a narrow type, `float` is
/// usually that of a sum, and `int` that of an index.
const TYPES: [&[&str]; 3] = [
    &[
        "BFloat16",
        "Float8_e4m3fn",
        "Float8_e5m2",
        "Half",
        "__half",
        "__nv_bfloat16",
        "__nv_fp8_e4m3",
        "__nv_fp8_e5m2",
        "bfloat16_t",
        "complex",
        "float_e2m1_t",
        "float_e4m3_t",
        "float_e5m2_t",
        "half_t",
    ],
    &["double", "float", "long", "long long", "short", "signed char", "unsigned char"],
    &["bool", "char", "int", "unsigned int", "unsigned long", "unsigned long long"],
];

pub struct Signature<'a> {
    pub namespaces: Vec<&'a str>,
    pub name: &'a str,
    /// The template's arguments, without their outer brackets.
    pub arguments: &'a str,
}

impl<'a> Signature<'a> {
    pub fn of(demangled: &'a str) -> Self {
        let (path, arguments) = demangled.split_once('<').unwrap_or((demangled, ""));
        let mut namespaces: Vec<&str> = path.split("::").collect();
        // Numba puts long tags in square brackets after the name.
        let name = namespaces.pop().and_then(|name| name.split('[').next()).unwrap_or_default();
        namespaces.retain(|namespace| {
            !PLAIN_NAMESPACES.contains(namespace) && !starts_with(namespace, PLAIN_NAMESPACE_STARTS)
        });
        Self { namespaces, name, arguments: arguments.strip_suffix('>').unwrap_or(arguments) }
    }

    /// Returns the arguments without their namespaces, unless they are cluttered.
    pub fn plain_arguments(&self) -> Option<String> {
        let text = self.arguments.replace("(anonymous namespace)::", "");
        let is_clutter = |word: &str| CONTAINERS.contains(&word) || starts_with(word, WRAPPERS);
        if text.contains('{') || text.split(|it| !is_in_word(it)).any(is_clutter) {
            return None;
        }
        let parts = text.split("::").map(|part| (part, part.trim_end_matches(is_in_word)));
        let parts: Vec<(&str, &str)> = parts.collect();
        let ((last, _), others) = parts.split_last()?;
        let text: String = others.iter().map(|(_, cut)| *cut).chain([*last]).collect();
        Some(text.replace(" >", ">").trim_end().into())
    }

    /// Returns the names of the operations in the arguments, outermost first, and the element type.
    pub fn summary(&self) -> (Vec<&'a str>, Option<&'a str>) {
        let words = words_in(self.arguments);
        let element = TYPES.iter().find_map(|types| words.iter().find(|it| types.contains(it)));
        let is_operation = |word: &&str| {
            word.len() > 2
                && !word.starts_with(|it: char| it.is_ascii_digit())
                && !KEYWORDS.contains(word)
                && !TYPES.iter().any(|types| types.contains(word))
                && !starts_with(word, WRAPPERS)
        };
        (words.iter().copied().filter(is_operation).collect(), element.copied())
    }
}

fn starts_with(word: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| word.starts_with(start))
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Leaves out namespaces, containers, and what is in round brackets, except a lambda's parameters.
fn words_in(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(start) = text.find(|it| is_in_word(it) || it == '(') {
        text = &text[start..];
        let spaced = TYPES.iter().copied().flatten().filter(|it| it.contains(' '));
        let length = spaced.filter(|it| text.starts_with(**it)).map(|it| it.len()).max();
        let length = length.or_else(|| text.find(|it| !is_in_word(it))).unwrap_or(text.len());
        let (word, rest) = text.split_at(length);
        text = match word {
            "" => after_brackets(rest, '(', ')'),
            "lambda" => rest.strip_prefix('(').unwrap_or(rest),
            _ if CONTAINERS.contains(&word) => after_brackets(rest, '<', '>'),
            _ => {
                words.extend((!rest.starts_with("::")).then_some(word));
                rest
            }
        };
    }
    words
}

/// Skips the brackets with which `text` starts, if it does.
fn after_brackets(text: &str, open: char, close: char) -> &str {
    let mut depth = 0;
    for (index, character) in text.char_indices() {
        depth += i32::from(character == open) - i32::from(character == close);
        if depth <= 0 {
            return if index == 0 { text } else { &text[index + 1..] };
        }
    }
    ""
}
