//! Reads a root module and the local modules that it calls, and writes changed files back.
//!
//! Invariant: every file is parsed, and every new text is on disk, before any file is replaced.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use tempfile::NamedTempFile;

use super::findings::Findings;
use super::syntax::{self, Document, Edit, Expr, Syntax};

const BOM: &str = "\u{feff}";

pub struct Project {
    /// The root module comes first.
    pub modules: Vec<Module>,
    /// The names of the calls to modules that we cannot edit.
    pub remote_calls: BTreeSet<String>,
}

pub struct Module {
    pub files: Vec<File>,
}

pub struct File {
    /// The path as the user would type it.
    pub name: String,
    /// The path with links followed, so that replacing the file keeps them.
    pub target: PathBuf,
    has_bom: bool,
    pub original: String,
    pub document: Document,
    pub findings: Findings,
}

impl Project {
    pub fn read(root: &Path) -> Result<Self> {
        let mut project = Self { modules: Vec::new(), remote_calls: BTreeSet::new() };
        let mut seen = HashSet::new();
        let mut queue = VecDeque::from([root.to_owned()]);
        while let Some(dir) = queue.pop_front() {
            let unreadable = || format!("cannot read the module in {}", dir.display());
            if !seen.insert(dir.canonicalize().with_context(unreadable)?) {
                continue;
            }
            let entries = fs::read_dir(&dir).with_context(unreadable)?;
            let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
            paths.sort();
            let mut files = Vec::new();
            for path in paths {
                if let Some(syntax) = syntax_of(&path) {
                    let mut file = File::read(&path, syntax)?;
                    queue.extend(project.follow_calls(&mut file, &dir));
                    files.push(file);
                }
            }
            project.modules.push(Module { files });
        }
        if project.root_files().is_empty() {
            bail!("{} holds no .tf or .tofu file. Name the directory in which you run `plan`", root.display());
        }
        Ok(project)
    }

    /// Returns the directories of a file's local modules, and reports its other modules.
    fn follow_calls(&mut self, file: &mut File, dir: &Path) -> Vec<PathBuf> {
        let mut local = Vec::new();
        for (call, body) in file.document.root.blocks("module") {
            let Some(source) = body.value("source") else {
                continue;
            };
            let path = source.string().unwrap_or_default().replace('\\', "/");
            if path.starts_with("./") || path.starts_with("../") {
                local.push(dir.join(path).components().collect());
                continue;
            }
            // The source is not shown, since a Git URL may hold a password.
            let name = call.label(0);
            self.remote_calls.insert(name.into());
            file.findings.check(call.line, format!(
                "module \"{name}\" has no local path, so it was not edited. If it uses Proxmox, migrate it at its source."
            ));
        }
        local
    }

    pub fn root_files(&self) -> &[File] {
        self.modules.first().map_or(&[], |root| &root.files)
    }

    /// Each file once, however many modules link to it.
    pub fn files(&self) -> impl Iterator<Item = &File> {
        let mut seen = HashSet::new();
        let files = self.modules.iter().flat_map(|module| &module.files);
        files.filter(move |file| seen.insert(&file.target))
    }

    pub fn write(&self) -> Result<()> {
        let mut staged = Vec::new();
        for file in self.files().filter(|file| file.changed()) {
            let copy = file.stage().with_context(|| format!("cannot write {}, so no file was changed", file.name))?;
            staged.push((file, copy.into_temp_path()));
        }
        for (file, copy) in staged {
            copy.persist(&file.target)
                .with_context(|| format!("cannot replace {}. Mend that and run this again", file.name))?;
        }
        Ok(())
    }
}

/// The CLIs skip hidden files, such as editors' locks.
fn syntax_of(path: &Path) -> Option<Syntax> {
    let name = path.file_name()?.to_str()?;
    let (stem, syntax) = name.strip_suffix(".json").map_or((name, Syntax::Hcl), |stem| (stem, Syntax::Json));
    let is_configuration = stem.ends_with(".tf") || stem.ends_with(".tofu");
    (is_configuration && !name.starts_with('.') && !path.is_dir()).then_some(syntax)
}

impl File {
    fn read(path: &Path, syntax: Syntax) -> Result<Self> {
        let name = path.strip_prefix(".").unwrap_or(path).display().to_string();
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {name}, so no file was changed"))?;
        let original = text.trim_start_matches(BOM).to_owned();
        let document = Document::parse(original.clone(), syntax)
            .map_err(|error| anyhow!("{name}:{error}. No file was changed"))?;
        Ok(Self {
            name,
            target: path.canonicalize()?,
            has_bom: text.starts_with(BOM),
            original,
            document,
            findings: Findings::default(),
        })
    }

    pub fn changed(&self) -> bool {
        self.document.text != self.original
    }

    /// Whether the CLIs merge this file's blocks into those of the others.
    pub fn is_override(&self) -> bool {
        let name = Path::new(self.name.trim_end_matches(".json")).file_stem().unwrap_or_default().to_string_lossy();
        name == "override" || name.ends_with("_override")
    }

    /// Parses the result again, so that a fault of ours cannot leave a broken file.
    pub fn edit(&mut self, edits: Vec<Edit>) -> Result<()> {
        if !edits.is_empty() {
            let text = syntax::apply(&self.document.text, edits);
            self.document = Document::parse(text, self.document.syntax)
                .map_err(|error| anyhow!("rewriting would break {}:{error}. No file was changed", self.name))?;
        }
        Ok(())
    }

    pub fn set_string(&self, old: &Expr, new: &str) -> Edit {
        self.document.replace_value(old, &Expr::constant(new))
    }

    fn stage(&self) -> Result<NamedTempFile> {
        let mut copy = NamedTempFile::new_in(self.target.parent().context("it is in no directory")?)?;
        let bom = if self.has_bom { BOM } else { "" };
        copy.write_all([bom, &self.document.text].concat().as_bytes())?;
        let old = fs::metadata(&self.target)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, and anyone else is content to own it.
            fchown(copy.as_file(), Some(old.uid()), Some(old.gid())).ok();
        }
        copy.as_file().set_permissions(old.permissions())?;
        copy.as_file().sync_all()?;
        Ok(copy)
    }
}
