//! Values as Hadoop prints and serialises them.

use std::fmt::LowerExp;
use std::io::Write;

/// Appends a float as Java prints it: `3.0`, `0.001`, `1.0E7`.
pub fn push_float(value: impl LowerExp, out: &mut Vec<u8>) {
    let text = format!("{value:e}");
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return out.extend(text.replace("inf", "Infinity").bytes());
    };
    let (sign, digits) = (if mantissa.starts_with('-') { "-" } else { "" }, mantissa.replace(['-', '.'], ""));
    let after = |whole: usize| digits.get(whole..).filter(|rest| !rest.is_empty()).unwrap_or("0");
    _ = match exponent.parse().unwrap_or(0_isize) {
        power @ -3..0 => write!(out, "{sign}0.{digits:0>width$}", width = digits.len() + power.unsigned_abs() - 1),
        power @ 0..7 => {
            write!(out, "{sign}{digits:0<whole$.whole$}.{}", after(power as usize + 1), whole = power as usize + 1)
        }
        power => write!(out, "{sign}{digits:.1}.{}E{power}", after(1)),
    };
}

/// As a `BytesWritable` prints: `61 62`.
pub(crate) fn push_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    out.extend(bytes.iter().flat_map(|byte| [b' ', digit(byte >> 4), digit(byte & 15)]).skip(1));
}

/// A length or a count, as Hadoop's number of variable size.
pub(crate) fn push_vint(value: usize, out: &mut Vec<u8>) {
    let bytes = (value as u64).to_be_bytes();
    let needed = &bytes[((value as u64).leading_zeros() as usize / 8).min(7)..];
    out.extend((value > 127).then(|| 0x90 - needed.len() as u8));
    out.extend(needed);
}

/// As a `Text` is serialised.
pub(crate) fn push_text(bytes: &[u8], out: &mut Vec<u8>) {
    push_vint(bytes.len(), out);
    out.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pushed(push: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut out = Vec::new();
        push(&mut out);
        out
    }

    #[test]
    fn floats_print_as_in_java() {
        let texts = "3.0 -0.0 0.001 0.0125 1.0E-4 12.5 1200.0 9999999.0 1.0E7 -1.2345E10 NaN -Infinity";
        for text in texts.split(' ') {
            assert_eq!(pushed(|out| push_float(text.parse::<f64>().unwrap(), out)), text.as_bytes(), "{text}");
        }
    }

    #[test]
    fn lengths_are_hadoops_vints() {
        for (value, bytes) in [(0, &[0][..]), (127, &[127]), (128, &[0x8f, 0x80]), (256, &[0x8e, 1, 0])] {
            assert_eq!(pushed(|out| push_vint(value, out)), bytes);
        }
    }
}
