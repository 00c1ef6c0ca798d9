//! A thread's frames as bare numbers, innermost first.

use super::layout::{FrameLayout, Layout};
use super::memory::{Memory, int_in, word_in};

/// A walk ends here, since a chain that is torn may be a loop.
pub const MAX_LINKS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub struct Link {
    pub address: usize,
    pub code: usize,
    /// The instruction's address, or in 3.10 its offset in bytes.
    pub instruction: usize,
    pub copy: usize,
    pub owner: Owner,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Thread,
    Generator,
    /// The frame only marks a call from C, and has no code of the program's.
    Interpreter,
}

/// Returns the address of a thread's innermost frame, or 0 if it has none.
#[inline]
pub fn top_frame(memory: &mut impl Memory, layout: &Layout, thread_state: usize) -> Option<usize> {
    let top = memory.word(thread_state.wrapping_add(layout.thread.top_frame))?;
    match layout.thread.top_frame_in_record {
        Some(offset) => memory.word(top.wrapping_add(offset)),
        None => Some(top),
    }
}

/// Visits the frames from `top` outwards. Returns `None` if one could not be read.
#[inline]
pub fn walk(
    memory: &mut impl Memory,
    layout: FrameLayout,
    top: usize,
    mut visit: impl FnMut(Link),
) -> Option<()> {
    let mut address = top;
    for _ in 0..MAX_LINKS {
        if address == 0 {
            break;
        }
        let frame = memory.view(address, layout.length.into())?;
        visit(Link::read(address, frame, layout)?);
        address = word_in(frame, layout.caller.into())?;
    }
    Some(())
}

impl Link {
    #[inline]
    fn read(address: usize, frame: &[u8], layout: FrameLayout) -> Option<Self> {
        let instruction = word_in(frame, layout.instruction.into())?;
        let (instruction, owner) = if layout.is_object {
            let generator = word_in(frame, layout.owner.into());
            (instruction as u32 as usize * 2, u8::from(generator != Some(0)))
        } else {
            (instruction, frame.get(usize::from(layout.owner)).copied().unwrap_or(u8::MAX))
        };
        Some(Self {
            address,
            // 3.14 keeps a tag in the low bits.
            code: word_in(frame, layout.code.into())? & !3,
            instruction,
            copy: layout.copy.and_then(|at| int_in(frame, at.into())).unwrap_or(0) as usize,
            owner: match owner {
                0 | 2 => Owner::Thread,
                1 => Owner::Generator,
                _ => Owner::Interpreter,
            },
        })
    }
}

/// Stands for a chain's code and instructions, so that the chain need not be stored or compared.
///
/// It has 64 well-mixed bits, and is only compared with a few thousand others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub const EMPTY: Self = Self(0x243f_6a88_85a3_08d3);

    #[inline]
    pub fn and(self, link: &Link) -> Self {
        let left = self.0 ^ link.instruction as u64;
        let right = 0x9e37_79b9_7f4a_7c15 ^ link.code as u64;
        let product = u128::from(left) * u128::from(right);
        Self(product as u64 ^ (product >> 64) as u64)
    }
}
