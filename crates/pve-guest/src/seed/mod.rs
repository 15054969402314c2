//! The ISO from which cloud-init's NoCloud data source reads.

mod documents;
mod files;

use std::io::Cursor;
use std::sync::Arc;

use hadris_iso::read::PathSeparator;
use hadris_iso::write::options::{CreationFeatures, IsoFormatOptions};
use hadris_iso::write::{File, InputFiles, IsoImageWriter};

pub use documents::{Outset, OwnSeed};
pub(crate) use files::{content_path, is_shared};

/// The texts of a seed. An empty one is not given.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seed<'a> {
    pub meta_data: &'a str,
    pub user_data: &'a str,
    pub vendor_data: &'a str,
    pub network_config: &'a str,
}

impl Seed<'_> {
    /// The image records when it was made, so two images of one seed differ.
    pub fn image(&self) -> pve::Result<Vec<u8>> {
        // Cloud-init passes over a seed that lacks either of the first two, even if they are empty.
        let needed = [("meta-data", self.meta_data), ("user-data", self.user_data)];
        let optional = [("vendor-data", self.vendor_data), ("network-config", self.network_config)];
        let texts = needed.into_iter().chain(optional.into_iter().filter(|(_, text)| !text.is_empty()));
        let files = texts.map(|(name, text)| File::File { name: Arc::new(name.to_owned()), contents: text.into() });
        let files = InputFiles { path_separator: PathSeparator::ForwardSlash, files: files.collect() };
        let options = IsoFormatOptions {
            volume_name: "cidata".to_owned(),
            system_id: None,
            volume_set_id: None,
            publisher_id: None,
            preparer_id: None,
            application_id: None,
            sector_size: 2048,
            path_separator: PathSeparator::ForwardSlash,
            // Plain ISO 9660 names cannot hold a hyphen.
            features: CreationFeatures::extensions(),
            strict_charset: false,
        };
        let mut image = Cursor::new(Vec::new());
        IsoImageWriter::create(&mut image, files, options)
            .map_err(|cause| pve::Error::invalid(format!("The cloud-init image could not be built: {cause}")))?;
        Ok(image.into_inner())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECTOR: usize = 2048;

    /// Reads the root of the Joliet tree by the offsets in ECMA-119, without the library that wrote it.
    fn joliet_files(image: &[u8]) -> Vec<(String, String)> {
        let number = |bytes: &[u8]| u32::from_le_bytes(bytes[..4].try_into().unwrap()) as usize;
        let extent = |record: &[u8]| &image[number(&record[2..]) * SECTOR..][..number(&record[10..])];
        let descriptor = image.chunks(SECTOR).skip(16).find(|sector| sector[0] == 2).unwrap();
        assert_eq!(number(&descriptor[80..]) * SECTOR, image.len());
        let (mut records, mut files) = (extent(&descriptor[156..]), Vec::new());
        while records.first().is_some_and(|length| *length > 0) {
            let (record, rest) = records.split_at(records[0].into());
            if record[25] & 2 == 0 {
                let name = record[33..][..record[32].into()].chunks(2).map(|unit| char::from(unit[1]));
                let name = name.take_while(|letter| *letter != ';').collect();
                files.push((name, String::from_utf8(extent(record).into()).unwrap()));
            }
            records = rest;
        }
        files
    }

    #[test]
    fn a_seed_has_the_label_and_the_files_that_cloud_init_looks_for() {
        let user_data = "#cloud-config\r\n# é\n".repeat(500);
        let seed = Seed { user_data: &user_data, network_config: "version: 2", ..Seed::default() };
        let image = seed.image().unwrap();
        assert_eq!(&image[16 * SECTOR + 40..][..7], b"cidata ");
        let expected = [("meta-data", ""), ("network-config", "version: 2"), ("user-data", &user_data)];
        assert_eq!(joliet_files(&image), expected.map(|(name, text)| (name.to_owned(), text.to_owned())));
    }
}
