//! A kernel's name, cut down to what tells it apart.

use super::mangled::demangle;
use super::signature::Signature;
use cuda_event::internal::Plain;

const MAX_CHARACTERS: usize = 100;
const MAX_OPERATIONS: usize = 3;

/// Parts of the names of kernels that wait for other ranks, in lower case and without underscores.
const COMMUNICATION: &[&str] = &[
    "allgather",
    "allreduce",
    "alltoall",
    "crossdevicereduce",
    "msccl",
    "nvshmem",
    "reducescatter",
    "symmetricmemory",
    "userbuffers",
];

/// Returns at most 100 characters, which are safe to print.
pub fn short_kernel_name(raw: &str) -> String {
    match demangle(raw) {
        Some(demangled) => clipped(&shortened(&Signature::of(&demangled))),
        None => clipped(raw),
    }
}

/// Returns whether the kernel exchanges data with other ranks, so that it may be waiting for them.
pub fn is_communication(raw: &str) -> bool {
    let demangled = demangle(raw);
    let name = demangled.as_deref().unwrap_or(raw).split('<').next().unwrap_or_default();
    // Inductor names a kernel after the operations near it, even one that only fills a buffer.
    if name.starts_with("triton_") {
        return false;
    }
    let folded = name.to_ascii_lowercase().replace('_', "");
    COMMUNICATION.iter().any(|part| folded.contains(part))
        || name.split("::").any(|part| part.starts_with("nccl") || part == "deep_ep")
}

fn shortened(signature: &Signature<'_>) -> String {
    let name = [signature.namespaces.as_slice(), &[signature.name]].concat().join("::");
    let with = |name: &str, arguments: &str| match arguments {
        "" => name.into(),
        _ => format!("{name}<{arguments}>"),
    };
    let fits = |text: &String| text.chars().count() <= MAX_CHARACTERS;
    if let Some(whole) = signature.plain_arguments().map(|it| with(&name, &it)).filter(fits) {
        return whole;
    }
    let (operations, element) = signature.summary();
    let mut shown: Vec<&str> = operations.first().copied().into_iter().collect();
    // The first operation matters more than the namespaces, and is shown even if it must be cut.
    let name = if fits(&with(&name, &shown.concat())) { &name } else { signature.name };
    let text = |shown: &[&str], element: Option<&str>| {
        with(name, &[shown, element.as_slice()].concat().join(", "))
    };
    let element = element.filter(|_| fits(&text(&shown, element)));
    for operation in operations {
        if shown.len() < MAX_OPERATIONS && !shown.contains(&operation) {
            shown.push(operation);
            if !fits(&text(&shown, element)) {
                shown.pop();
                break;
            }
        }
    }
    text(&shown, element)
}

/// Cuts the middle out, since generated names often differ only in a number at the end.
fn clipped(name: &str) -> String {
    const TAIL: usize = 30;
    let characters: Vec<char> = Plain(name).to_string().chars().collect();
    if characters.len() <= MAX_CHARACTERS {
        return characters.into_iter().collect();
    }
    let head = &characters[..MAX_CHARACTERS - TAIL - 3];
    head.iter().chain(&['.'; 3]).chain(&characters[characters.len() - TAIL..]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each case is a real kernel's name on one line, and its short form on the next.
    fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
        include_str!("kernel_names.txt")
            .trim_end()
            .split("\n\n")
            .map(|it| it.split_once('\n').unwrap())
    }

    #[test]
    fn real_names_show_the_operation_and_the_type() {
        for (raw, short) in cases() {
            assert_eq!(short_kernel_name(raw), short, "{raw}");
        }
    }

    #[test]
    fn a_name_that_is_not_mangled_is_kept_as_text() {
        for name in ["f", "", "_Znonsense", "_ZN99shortE", "é"] {
            assert_eq!(short_kernel_name(name), name);
        }
        assert_eq!(short_kernel_name("a\n\x1b"), r"a\n\u{1b}");
    }

    #[test]
    fn a_damaged_name_gives_short_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for (raw, _) in cases().flat_map(|case| [case; 20]) {
            let mut name: Vec<char> = raw.chars().collect();
            let place = random.usize(..name.len());
            match random.bool() {
                true => name.truncate(place),
                false => {
                    name[place] = random.choice("ESIN_19<(é\n".chars().collect::<Vec<_>>()).unwrap()
                }
            }
            let short = short_kernel_name(&String::from_iter(name));
            assert!(short.chars().count() <= MAX_CHARACTERS && !short.contains('\n'), "{short}");
        }
    }

    /// Without the bounds, each of these takes hours or overflows the stack.
    #[test]
    fn a_hostile_name_is_dealt_with() {
        let doubling = (1..10).map(|level| format!("S0_I{}E", format!("S{level}_").repeat(20)));
        let mut names = vec![format!("_Z4blowI1AIiE{}Evv", String::from_iter(doubling))];
        names.extend(["nw", "na", "dl", "da"].map(|it| format!("_Z4blowIX{}Evv", it.repeat(40))));
        for unit in ["P", "I1a", "N1aI", "Z1a", "IXsr1a", "IL_Z1a", "Icv", "DTcl", "1aIJ", "F", "é"]
        {
            names
                .extend([40, 1000, 1 << 18].map(|count| format!("_Z4blowI{}", unit.repeat(count))));
        }
        for name in names {
            let short = short_kernel_name(&name);
            assert!(
                short.starts_with("blow") && short.chars().count() <= MAX_CHARACTERS,
                "{short}"
            );
        }
    }

    #[test]
    fn communication_is_told_from_computation() {
        let communication = [
            "_Z40ncclDevKernel_AllReduce_Sum_bf16_RING_LL24ncclDevKernelArgsStorageILm4096EE",
            "ncclDevKernel_SendRecv",
            "ncclKernel_Broadcast_RING_LL_Sum_int8_t",
            "_ZN4vllm26cross_device_reduce_1stageI6__halfLi2EEEvv",
            "_ZN7deep_ep9intranode8dispatchILi8EEEvv",
            "_Z24two_shot_all_reduce_fastv",
        ];
        assert_eq!(communication.into_iter().find(|name| !is_communication(name)), None);
        let others = ["triton_poi_fused_all_reduce_0", "funcclip", "_Z6gatherP8ncclComm"];
        let real = cases().map(|(raw, _)| raw).filter(|raw| !raw.contains("nccl"));
        assert_eq!(real.chain(others).find(|name| is_communication(name)), None);
    }
}
