//! Receives an upload in bounded memory, and is as particular about its shape as pveproxy.

use futures_util::StreamExt;

use super::Body;
use crate::call::Call;
use crate::storage::BlobWriter;

const FAILED: &str = "upload failed";
const MAX_PREAMBLE: usize = 64 * 1024;
const DISPOSITION: &str = "Content-Disposition: form-data; name=\"";

pub async fn receive(content_type: &str, mut body: Body, call: &mut Call) -> Result<(), String> {
    let (_, boundary) = content_type.split_once("boundary=").ok_or("upload without boundary")?;
    let boundary = boundary.split([',', ';', ' ']).next().unwrap_or_default();
    let mut pending = Vec::new();
    let start = loop {
        pending.extend_from_slice(&body.next().await.and_then(Result::ok).ok_or(FAILED)?);
        match read_preamble(&pending[..pending.len().min(MAX_PREAMBLE)], boundary, call)? {
            Some(start) => break start,
            None if pending.len() > MAX_PREAMBLE => return Err(FAILED.into()),
            None => {}
        }
    };
    pending.drain(..start);

    let closing = format!("\r\n--{boundary}--");
    let mut file = BlobWriter::new(call.get("checksum-algorithm"));
    loop {
        let certain = pending.len().saturating_sub(closing.len() + 2);
        file.write(&pending[..certain]);
        pending.drain(..certain);
        let Some(chunk) = body.next().await else {
            break;
        };
        pending.extend_from_slice(&chunk.map_err(|_| FAILED)?);
    }
    file.write(&pending[..find(&pending, closing.as_bytes()).ok_or(FAILED)?]);
    call.upload = Some(file.finish());
    Ok(())
}

/// Reads the text parts and the file's headers into the call, and gives the offset of the file's first byte, or `None`
/// if more must arrive first.
fn read_preamble(bytes: &[u8], boundary: &str, call: &mut Call) -> Result<Option<usize>, String> {
    let opening = format!("--{boundary}\r\n{DISPOSITION}");
    let mut allowed = ["content", "checksum-algorithm", "checksum"].into_iter();
    let mut at = 0;
    loop {
        let Some(length) = find(&bytes[at..], b"\r\n\r\n") else {
            return Ok(None);
        };
        let headers = String::from_utf8_lossy(&bytes[at..at + length]);
        let disposition = headers.trim_start().strip_prefix(&opening).and_then(|rest| rest.lines().next());
        let (name, rest) = disposition.and_then(|line| line.split_once('"')).ok_or(FAILED)?;
        at += length + 4;
        if let Some(filename) = rest.strip_prefix("; filename=\"") {
            if name != "filename" {
                return Err(format!("wrong field name '{name}' for file upload, expected 'filename'"));
            }
            call.params.insert("filename".into(), filename.split('"').next().into());
            return Ok(Some(at));
        }
        if !allowed.any(|next| next == name) {
            return Err(FAILED.into());
        }
        let Some(length) = find(&bytes[at..], format!("\r\n--{boundary}").as_bytes()) else {
            return Ok(None);
        };
        call.params.insert(name.into(), String::from_utf8_lossy(&bytes[at..at + length]).trim().into());
        at += length + 2;
    }
}

fn find(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    bytes.windows(needle.len()).position(|window| window == needle)
}
