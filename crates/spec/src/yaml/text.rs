//! The encodings in which editors and shells save text.

use super::Fault;

/// Decodes UTF-8 or UTF-16, drops byte-order marks and turns CRLF into LF.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    if let Some((before, _)) = text.split_once('\0') {
        return Err(not_text(before.as_bytes()));
    }
    // Files joined with `cat` have a mark at the start of each part.
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace("\n\u{feff}", "\n"))
}

fn utf8(bytes: &[u8]) -> Result<String, Fault> {
    let text = str::from_utf8(bytes).map_err(|error| not_text(&bytes[..error.valid_up_to()]))?;
    Ok(text.to_owned())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Fault> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| not_text(text.as_bytes()))?);
    }
    if odd.is_empty() {
        Ok(text)
    } else {
        Err(not_text(text.as_bytes()))
    }
}

fn not_text(before: &[u8]) -> Fault {
    let line = before.split(|byte| *byte == b'\n').count();
    Fault::new(
        line,
        "this is not UTF-8 or UTF-16 text",
        "save the file as UTF-8",
    )
}
