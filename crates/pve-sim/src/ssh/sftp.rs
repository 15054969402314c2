//! SFTP on a node's files. A file that is being written appears when it is closed.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use russh_sftp::protocol::{
    self, Attrs, Data, FileAttributes, Handle, Name, OpenFlags, Packet, Status, StatusCode, Version,
};

use super::Login;
use super::files::parent;
use crate::storage::{Blob, FILE_MODE};

const POSIX_RENAME: &str = "posix-rename@openssh.com";

type Result<T> = std::result::Result<T, StatusCode>;

pub(super) struct Sftp {
    login: Login,
    files: HashMap<String, Open>,
    /// The entries of each open directory that have not been read yet.
    listings: HashMap<String, Vec<protocol::File>>,
}

struct Open {
    path: String,
    copy: File,
    mode: u32,
    writable: bool,
}

impl Sftp {
    pub fn new(login: Login) -> Self {
        Self { login, files: HashMap::new(), listings: HashMap::new() }
    }

    fn absolute(&self, path: &str) -> String {
        let start = if path.starts_with('/') { "" } else { self.login.home() };
        let mut parts = Vec::new();
        for part in start.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." { parts.truncate(parts.len().saturating_sub(1)) } else { parts.push(part) }
        }
        format!("/{}", parts.join("/"))
    }

    /// A path that the account may change, in a directory that exists.
    fn writable(&self, path: &str) -> Result<String> {
        let path = self.absolute(path);
        match (self.login.directories().contains(parent(&path)), self.login.may_write(&path)) {
            (false, _) => Err(StatusCode::NoSuchFile),
            (_, false) => Err(StatusCode::PermissionDenied),
            _ => Ok(path),
        }
    }

    fn file(&self, path: &str) -> Result<Blob> {
        self.login.files().remove(&self.absolute(path)).ok_or(StatusCode::NoSuchFile)
    }

    fn attributes(&self, path: &str) -> Result<FileAttributes> {
        match self.file(path) {
            Ok(blob) => Ok(attributes(blob.size, 0o100_000 | blob.mode.unwrap_or(FILE_MODE))),
            Err(_) if self.login.directories().contains(&self.absolute(path)) => Ok(attributes(0, 0o040_755)),
            Err(missing) => Err(missing),
        }
    }

    fn opened(&mut self, handle: &str) -> Result<&mut Open> {
        self.files.get_mut(handle).ok_or(StatusCode::Failure)
    }

    fn move_over(&self, from: &str, to: &str) -> Result<()> {
        let (blob, from, to) = (self.file(from)?, self.writable(from)?, self.writable(to)?);
        self.login.store(&from, None);
        self.login.store(&to, Some(blob));
        Ok(())
    }
}

impl russh_sftp::server::Handler for Sftp {
    type Error = StatusCode;

    fn unimplemented(&self) -> StatusCode {
        StatusCode::OpUnsupported
    }

    async fn init(&mut self, _: u32, _: HashMap<String, String>) -> Result<Version> {
        Ok(Version { extensions: [(POSIX_RENAME.into(), "1".into())].into(), ..Version::new() })
    }

    async fn open(&mut self, id: u32, path: String, flags: OpenFlags, asked: FileAttributes) -> Result<Handle> {
        let writable = flags.contains(OpenFlags::WRITE);
        let path = if writable { self.writable(&path)? } else { self.absolute(&path) };
        let mut blob = match self.file(&path) {
            Ok(_) if flags.contains(OpenFlags::EXCLUDE) => return Err(StatusCode::Failure),
            Err(_) if flags.contains(OpenFlags::CREATE) => {
                Blob { mode: asked.permissions.map(|mode| mode & 0o755), ..Blob::default() }
            }
            found => found?,
        };
        let mode = blob.mode.unwrap_or(FILE_MODE);
        if flags.contains(OpenFlags::TRUNCATE) {
            blob = Blob { mode: Some(mode), ..Blob::from("") };
        }
        let copy = tempfile::tempfile().map_err(failure)?;
        copy.write_all_at(blob.bytes.as_deref().unwrap_or_default(), 0)
            .and_then(|()| copy.set_len(blob.size))
            .map_err(failure)?;
        if writable {
            self.login.store(&path, Some(blob));
        }
        self.files.insert(id.to_string(), Open { path, copy, mode, writable });
        Ok(Handle { id, handle: id.to_string() })
    }

    async fn close(&mut self, id: u32, handle: String) -> Result<Status> {
        self.listings.remove(&handle);
        if let Some(mut open) = self.files.remove(&handle).filter(|open| open.writable) {
            self.login.store(&open.path, Some(Blob::read(&mut open.copy, open.mode).map_err(failure)?));
        }
        Ok(done(id))
    }

    async fn read(&mut self, id: u32, handle: String, offset: u64, length: u32) -> Result<Data> {
        let mut data = vec![0; length.min(1 << 16) as usize];
        let count = self.opened(&handle)?.copy.read_at(&mut data, offset).map_err(failure)?;
        data.truncate(count);
        if count == 0 { Err(StatusCode::Eof) } else { Ok(Data { id, data }) }
    }

    async fn write(&mut self, id: u32, handle: String, offset: u64, data: Vec<u8>) -> Result<Status> {
        let open = Some(self.opened(&handle)?).filter(|open| open.writable).ok_or(StatusCode::PermissionDenied)?;
        open.copy.write_all_at(&data, offset).map(|()| done(id)).map_err(failure)
    }

    async fn stat(&mut self, id: u32, path: String) -> Result<Attrs> {
        Ok(Attrs { id, attrs: self.attributes(&path)? })
    }

    async fn lstat(&mut self, id: u32, path: String) -> Result<Attrs> {
        self.stat(id, path).await
    }

    async fn fstat(&mut self, id: u32, handle: String) -> Result<Attrs> {
        let open = self.opened(&handle)?;
        Ok(Attrs { id, attrs: attributes(open.copy.metadata().map_err(failure)?.len(), 0o100_000 | open.mode) })
    }

    async fn setstat(&mut self, id: u32, path: String, asked: FileAttributes) -> Result<Status> {
        let (blob, path) = (self.file(&path)?, self.writable(&path)?);
        if let Some(mode) = asked.permissions.map(|mode| mode & 0o7777) {
            self.files.values_mut().filter(|open| open.path == path).for_each(|open| open.mode = mode);
            self.login.store(&path, Some(Blob { mode: Some(mode), ..blob }));
        }
        Ok(done(id))
    }

    async fn fsetstat(&mut self, id: u32, handle: String, asked: FileAttributes) -> Result<Status> {
        let path = self.opened(&handle)?.path.clone();
        self.setstat(id, path, asked).await
    }

    async fn opendir(&mut self, id: u32, path: String) -> Result<Handle> {
        let path = self.absolute(&path);
        self.attributes(&path)?;
        let all = self.login.files().into_keys().chain(self.login.directories());
        let entry = |child: String| {
            Ok(protocol::File::new(child.rsplit('/').next().unwrap_or_default(), self.attributes(&child)?))
        };
        let entries = all.filter(|child| *child != path && parent(child) == path).map(entry).collect::<Result<_>>()?;
        self.listings.insert(id.to_string(), entries);
        Ok(Handle { id, handle: id.to_string() })
    }

    async fn readdir(&mut self, id: u32, handle: String) -> Result<Name> {
        let files = self.listings.remove(&handle).filter(|files| !files.is_empty()).ok_or(StatusCode::Eof)?;
        Ok(Name { id, files })
    }

    async fn remove(&mut self, id: u32, path: String) -> Result<Status> {
        self.file(&path)?;
        self.login.store(&self.writable(&path)?, None);
        Ok(done(id))
    }

    async fn mkdir(&mut self, id: u32, path: String, _: FileAttributes) -> Result<Status> {
        if self.attributes(&path).is_ok() {
            return Err(StatusCode::Failure);
        }
        self.login.make_directory(&self.writable(&path)?);
        Ok(done(id))
    }

    async fn realpath(&mut self, id: u32, path: String) -> Result<Name> {
        Ok(Name { id, files: vec![protocol::File::dummy(self.absolute(&path))] })
    }

    /// As in OpenSSH, only the extension replaces a file.
    async fn rename(&mut self, id: u32, from: String, to: String) -> Result<Status> {
        if self.attributes(&to).is_ok() {
            return Err(StatusCode::Failure);
        }
        self.move_over(&from, &to).map(|()| done(id))
    }

    async fn extended(&mut self, id: u32, request: String, data: Vec<u8>) -> Result<Packet> {
        if request != POSIX_RENAME {
            return Err(StatusCode::OpUnsupported);
        }
        let (from, to): (String, String) =
            russh_sftp::de::from_bytes(&mut data.into()).map_err(|_| StatusCode::BadMessage)?;
        self.move_over(&from, &to).map(|()| Packet::Status(done(id)))
    }
}

fn attributes(size: u64, mode: u32) -> FileAttributes {
    FileAttributes { size: Some(size), permissions: Some(mode), ..FileAttributes::empty() }
}

fn done(id: u32) -> Status {
    Status { id, status_code: StatusCode::Ok, error_message: "Success".into(), language_tag: String::new() }
}

fn failure(_: io::Error) -> StatusCode {
    StatusCode::Failure
}
