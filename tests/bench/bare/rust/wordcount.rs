//! A word count straight on the ABI, to show what the Rust SDK costs.

#[link(wasm_import_module = "wasmill_v1")]
unsafe extern "C" {
    fn read(buffer: *mut u8, capacity: usize, header: &mut [usize; 6]) -> usize;
    fn emit(bytes: *const u8, len: usize, entries: *const [usize; 4], count: usize, name: *const u8, name_len: usize);
}

const BYTES: usize = 1;
const TAGGED: usize = 2;
/// The input follows a tagged 1, which is every record's value.
const ONE: [u8; 2] = [0x15, 1];
const INPUT_AT: usize = 16;
const MAX_ENTRIES: usize = 1024;

fn send(bytes: &[u8], entries: &[[usize; 4]]) {
    // SAFETY: the host only reads these slices.
    unsafe { emit(bytes.as_ptr(), bytes.len(), entries.as_ptr(), entries.len(), "".as_ptr(), 0) }
}

#[unsafe(no_mangle)]
extern "C" fn describe() {
    let entries = [[0, 8 << 2 | BYTES, 8, 3 << 2 | BYTES], [11, 8 << 2 | BYTES, 19, 3 << 2 | BYTES]];
    send(b"functionmapcombinersum", &entries);
}

#[unsafe(no_mangle)]
extern "C" fn map() {
    let (mut buffer, mut header, mut out, mut count) = (vec![0; INPUT_AT], [0; 6], [[0; 4]; MAX_ENTRIES], 0);
    buffer[..ONE.len()].copy_from_slice(&ONE);
    loop {
        let input = &mut buffer[INPUT_AT..];
        // SAFETY: the host writes only within the input and the header.
        match unsafe { read(input.as_mut_ptr(), input.len(), &mut header) } {
            0 => return,
            size if size > input.len() => buffer.resize(INPUT_AT + 2 * size, 0),
            _ => {
                let (input, [_, lines, entries_at, ..]) = (&buffer[INPUT_AT..], header);
                for entry in &input[entries_at..].as_chunks::<4>().0.as_chunks::<4>().0[..lines] {
                    let line = &input[usize::from_le_bytes(entry[0])..][..usize::from_le_bytes(entry[1]) >> 2];
                    for word in line.split(|&byte| byte == b' ' || byte == b'\t').filter(|word| !word.is_empty()) {
                        if count == MAX_ENTRIES {
                            send(&buffer, &out[..std::mem::take(&mut count)]);
                        }
                        let at = word.as_ptr().addr() - buffer.as_ptr().addr();
                        out[count] = [at, word.len() << 2 | BYTES, 0, ONE.len() << 2 | TAGGED];
                        count += 1;
                    }
                }
                send(&buffer, &out[..std::mem::take(&mut count)]);
            }
        }
    }
}
