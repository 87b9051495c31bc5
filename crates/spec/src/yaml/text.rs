//! The encodings in which editors and shells save text.

use encoding_rs::{DecoderResult, UTF_8, UTF_16BE, UTF_16LE};

use super::Fault;

/// Decodes UTF-8 or UTF-16, drops byte-order marks and turns CRLF into LF.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, Fault> {
    // YAML detects UTF-16 without a byte-order mark by its first character. A mark overrides this.
    let mut decoder = match bytes {
        [1..=0x7F, 0, ..] => UTF_16LE.new_decoder(),
        [0, 1..=0x7F, ..] => UTF_16BE.new_decoder(),
        _ => UTF_8.new_decoder(),
    };
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.unwrap_or_default());
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    if result != DecoderResult::InputEmpty {
        return Err(not_text(&text));
    }
    if let Some((before, _)) = text.split_once('\0') {
        return Err(not_text(before));
    }
    // Files joined with `cat` have a byte-order mark at the start of each part.
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace("\n\u{feff}", "\n"))
}

fn not_text(before: &str) -> Fault {
    let line = before.split('\n').count();
    Fault::new(
        line,
        "this is not UTF-8 or UTF-16 text",
        "save the file as UTF-8",
    )
}
