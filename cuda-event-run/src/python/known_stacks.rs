//! Turns chains into stacks, and remembers them for as long as their code lives.

use super::chain::{Fingerprint, Link, MAX_LINKS, Owner};
use super::code::Code;
use super::interpreter::Interpreter;
use super::lifetimes::{Time, may_be_freed};
use super::stack::{Frame, Stack};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

/// A deeper stack keeps this many of its innermost and outermost frames.
const INNER_FRAMES: usize = 192;
const OUTER_FRAMES: usize = 64;

/// Once about this much is held, all is forgotten. What is still in use is then read again.
const MAX_BYTES: usize = 8 << 20;
/// Roughly what a table and the allocator need for an entry, besides its contents.
const ENTRY_BYTES: usize = 192;

#[derive(Default)]
pub struct KnownStacks {
    stacks: FxHashMap<Fingerprint, KnownStack>,
    codes: FxHashMap<usize, KnownCode>,
    bytes: usize,
}

struct KnownStack {
    stack: Stack,
    /// None of its code had been freed by this time.
    checked: Time,
    alive_after: Time,
    codes: Box<[usize]>,
}

struct KnownCode {
    code: Code,
    alive_after: Time,
}

impl KnownStacks {
    /// `now` must have been read before the chain was, here and in `learn`.
    #[inline]
    pub fn get(&mut self, fingerprint: Fingerprint, now: Time) -> Option<Stack> {
        let known = self.stacks.get_mut(&fingerprint)?;
        (known.checked == now || known.check(now)).then(|| known.stack.clone())
    }

    /// A chain that leads to anything but code gives an empty stack.
    pub fn learn(
        &mut self,
        interpreter: &Interpreter,
        fingerprint: Fingerprint,
        chain: &[Link],
        now: Time,
    ) -> Stack {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        let links: Vec<&Link> = chain.iter().filter(|it| it.owner != Owner::Interpreter).collect();
        let (inner, rest) = links.split_at(links.len().min(INNER_FRAMES));
        // The outer end of a chain that was cut short is not known.
        let kept = if chain.len() < MAX_LINKS { rest.len().min(OUTER_FRAMES) } else { 0 };
        let (left_out, outer) = rest.split_at(rest.len() - kept);
        let mut frames = Vec::with_capacity(inner.len() + 1 + outer.len());
        let read = self.add_frames(interpreter, inner, now, &mut frames).and_then(|()| {
            frames.extend((!left_out.is_empty()).then(Frame::gap));
            self.add_frames(interpreter, outer, now, &mut frames)
        });
        let stack = read.map(|()| Stack::from(frames)).unwrap_or_default();
        let codes: Box<[usize]> = inner.iter().chain(outer).map(|link| link.code).collect();
        self.bytes += ENTRY_BYTES + size_of_val(stack.frames()) + size_of_val(&*codes);
        let known = KnownStack { stack: stack.clone(), checked: now, alive_after: now, codes };
        self.stacks.insert(fingerprint, known);
        stack
    }

    fn add_frames(
        &mut self,
        interpreter: &Interpreter,
        links: &[&Link],
        now: Time,
        frames: &mut Vec<Frame>,
    ) -> Option<()> {
        for link in links {
            frames.extend(self.code(interpreter, link.code, now)?.frame(&interpreter.layout, link));
        }
        Some(())
    }

    fn code(&mut self, interpreter: &Interpreter, address: usize, now: Time) -> Option<&Code> {
        let known = match self.codes.entry(address) {
            Entry::Occupied(known) if !may_be_freed(address, known.get().alive_after) => known,
            entry => {
                let code = Code::read(interpreter, address)?;
                self.bytes += ENTRY_BYTES + code.heap_bytes();
                entry.insert_entry(KnownCode { code, alive_after: now })
            }
        };
        Some(&known.into_mut().code)
    }
}

impl KnownStack {
    #[cold]
    fn check(&mut self, now: Time) -> bool {
        let is_alive = !self.codes.iter().any(|code| may_be_freed(*code, self.alive_after));
        if is_alive {
            self.checked = now;
        }
        is_alive
    }
}
