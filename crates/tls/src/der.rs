//! The little DER that is written here.

pub(crate) const OCTET_STRING: u8 = 0x04;
pub(crate) const SEQUENCE: u8 = 0x30;
pub(crate) const EXPLICIT_0: u8 = 0xa0;

/// One value whose content is `parts`, end to end.
pub(crate) fn value(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let mut length: Vec<u8> = content.len().to_be_bytes().into_iter().skip_while(|&byte| byte == 0).collect();
    if !(1..0x80).contains(&content.len()) {
        length.insert(0, if content.is_empty() { 0 } else { 0x80 | length.len() as u8 });
    }
    [&[tag], &length[..], &content].concat()
}
