//! Which line each instruction of a code object belongs to.

#[derive(Clone, Copy)]
pub enum Format {
    /// 3.10 has pairs of bytes: a length of bytecode, and a change of line.
    Pairs,
    /// Later versions have entries of several forms, each of which starts with its top bit set.
    Locations,
}

/// Runs of bytecode that share a line: the offset at which each ends, and the line, or 0 for none.
pub struct LineTable(Vec<(u32, u32)>);

impl LineTable {
    pub fn decode(format: Format, table: &[u8], first_line: i32) -> Self {
        let mut runs: Vec<(u32, u32)> = Vec::new();
        let (mut end, mut line) = (0u32, first_line);
        let add = |(length, change): (u32, Option<i32>)| {
            end = end.saturating_add(length);
            line = line.wrapping_add(change.unwrap_or(0));
            let shown = change.and_then(|_| line.try_into().ok()).unwrap_or(0);
            match runs.last_mut() {
                Some(last) if last.1 == shown => last.0 = end,
                _ => runs.push((end, shown)),
            }
        };
        match format {
            Format::Pairs => table.chunks_exact(2).map(pair).for_each(add),
            Format::Locations => table.chunk_by(|_, next| *next < 0x80).map(location).for_each(add),
        }
        runs.shrink_to_fit();
        Self(runs)
    }

    pub fn line_at(&self, offset: usize) -> Option<u32> {
        let index = self.0.partition_point(|(end, _)| *end as usize <= offset);
        self.0.get(index).map(|(_, line)| *line).filter(|line| *line != 0)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}

/// Returns a length of bytecode, and the change of line if that bytecode has a line.
fn pair(entry: &[u8]) -> (u32, Option<i32>) {
    (entry[0].into(), Some(entry[1] as i8).filter(|change| *change != i8::MIN).map(i32::from))
}

/// Returns the same as [`pair`].
fn location(entry: &[u8]) -> (u32, Option<i32>) {
    let length = (u32::from(entry[0] & 7) + 1) * 2;
    let change = match entry[0] >> 3 & 15 {
        0..=9 => Some(0),
        form @ 10..=12 => Some(i32::from(form) - 10),
        13 | 14 => Some(signed_number(&entry[1..])),
        _ => None,
    };
    (length, change)
}

/// Each byte has six bits of the number, lowest first, and one that says whether more follow.
fn signed_number(bytes: &[u8]) -> i32 {
    let mut number = 0u32;
    for (byte, shift) in bytes.iter().zip((0..u32::BITS).step_by(6)) {
        number |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    let size = (number >> 1) as i32;
    if number & 1 == 1 { -size } else { size }
}

#[test]
fn any_bytes_can_be_decoded() {
    let mut random = fastrand::Rng::with_seed(1);
    for format in [Format::Pairs, Format::Locations].repeat(500) {
        let table: Vec<u8> = (0..random.usize(..64)).map(|_| random.u8(..)).collect();
        let decoded = LineTable::decode(format, &table, random.i32(..));
        assert!(decoded.0.is_sorted_by_key(|(end, _)| *end));
        assert_eq!(decoded.line_at(64 * 255), None);
    }
}
