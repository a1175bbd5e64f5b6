//! A node's directory and its bucket in one zip file, which keeps empty folders and hides their bytes from git.

use std::fs::{self, File};
use std::io::{self, Cursor};
use std::path::Path;

use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::quorum::copy_directory;
use crate::tiering::Bucket;

pub fn pack(data_dir: &Path, bucket: &Bucket) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    add(&mut writer, data_dir, "data");
    add(&mut writer, &bucket.path(""), "bucket");
    writer.finish().unwrap().into_inner()
}

fn add(writer: &mut ZipWriter<Cursor<Vec<u8>>>, path: &Path, name: &str) {
    if path.is_dir() {
        writer.add_directory(name, SimpleFileOptions::default()).unwrap();
        for entry in fs::read_dir(path).unwrap().map(Result::unwrap) {
            add(writer, &entry.path(), &format!("{name}/{}", entry.file_name().display()));
        }
    } else {
        writer.start_file(name, SimpleFileOptions::default()).unwrap();
        io::copy(&mut File::open(path).unwrap(), writer).unwrap();
    }
}

pub fn unpack(archive: &[u8], data_dir: &Path, bucket: &Bucket) {
    let unpacked = TempDir::new().unwrap();
    ZipArchive::new(Cursor::new(archive)).unwrap().extract(unpacked.path()).unwrap();
    fs::rename(unpacked.path().join("data"), data_dir).unwrap();
    copy_directory(&unpacked.path().join("bucket"), &bucket.path(""));
}
