//! The vectors that one model has made, by the hash of their texts, in memory and in a file.
//!
//! The file is a log that several processes may append to. A record is a checksum, a key, a length
//! and a passage. It is only a cache: whatever cannot be read or written is made again.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use foldhash::HashMap;
use mcpool_embed::{Embedding, Passage};
use parking_lot::Mutex;

use crate::process::create_private_dir;

/// The size at which the cache starts afresh. It holds some 45,000 tools for a model of 384 values.
const MAX_BYTES: usize = 256 << 20;

type Key = [u8; 16];

#[derive(Default)]
struct Entries {
    vectors: HashMap<Key, Arc<Passage>>,
    bytes: usize,
}

/// The cache of one model. All but [`get`](Self::get) block on its file.
pub(super) struct VectorCache {
    entries: Mutex<Entries>,
    file: Option<PathBuf>,
}

impl VectorCache {
    /// Reads what the model with this identity has left in `dir`.
    pub fn open(dir: Option<&Path>, identity: &str) -> Self {
        let file = dir.map(|dir| dir.join("vectors").join(hex::encode(hash(identity.as_bytes()))));
        let fits = |file: &&PathBuf| file.metadata().is_ok_and(|it| it.len() <= MAX_BYTES as u64);
        let log =
            file.as_ref().filter(fits).and_then(|file| fs::read(file).ok()).unwrap_or_default();
        let (mut vectors, mut rest) = (HashMap::default(), &log[..]);
        while let Some((key, vector)) = read_record(&mut rest) {
            vectors.insert(key, vector);
        }
        let bytes = log.len() - rest.len();
        // What follows a torn record could never be read.
        if let Some(file) = file.as_ref().filter(|_| !rest.is_empty() || log.is_empty()) {
            let _ =
                fs::File::options().write(true).open(file).and_then(|it| it.set_len(bytes as u64));
        }
        Self { entries: Mutex::new(Entries { vectors, bytes }), file }
    }

    pub fn get(&self, text: &str) -> Option<Arc<Passage>> {
        let key = hash(text.as_bytes());
        self.entries.lock().vectors.get(&key).cloned()
    }

    /// Keeps the vector of each text, and returns the vectors.
    pub fn add(&self, texts: &[String], embeddings: Vec<Embedding>) -> Vec<Arc<Passage>> {
        let vectors: Vec<Arc<Passage>> =
            embeddings.into_iter().map(|it| Arc::new(it.into())).collect();
        let keyed: Vec<_> =
            texts.iter().map(|it| hash(it.as_bytes())).zip(vectors.clone()).collect();
        let records: Vec<u8> = keyed.iter().flat_map(|(key, vector)| record(key, vector)).collect();
        if self.entries.lock().bytes + records.len() > MAX_BYTES {
            self.clear();
        }
        if let Some(Err(error)) = self.file.as_ref().map(|file| append(file, &records)) {
            tracing::debug!("the vectors cannot be kept on disk: {error}");
        }
        let mut entries = self.entries.lock();
        entries.bytes += records.len();
        entries.vectors.extend(keyed);
        vectors
    }

    pub fn clear(&self) {
        *self.entries.lock() = Entries::default();
        let _ = self.file.as_ref().map(fs::remove_file);
    }
}

fn append(file: &Path, records: &[u8]) -> io::Result<()> {
    file.parent().map(create_private_dir).transpose()?;
    fs::File::options().create(true).append(true).open(file)?.write_all(records)
}

fn record(key: &Key, passage: &Passage) -> Vec<u8> {
    let passage = passage.to_bytes();
    let body = [&key[..], &(passage.len() as u32).to_le_bytes(), &passage].concat();
    [&hash(&body)[..], &body].concat()
}

/// Takes one whole and unaltered record from the start of `log`.
fn read_record(log: &mut &[u8]) -> Option<(Key, Arc<Passage>)> {
    let (checksum, body) = log.split_first_chunk::<16>()?;
    let (key, rest) = body.split_first_chunk::<16>()?;
    let (length, rest) = rest.split_first_chunk::<4>()?;
    let (passage, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let is_unaltered = hash(&body[..body.len() - rest.len()]) == *checksum;
    let passage = Passage::from_bytes(passage).filter(|_| is_unaltered)?;
    *log = rest;
    Some((*key, passage.into()))
}

fn hash(bytes: &[u8]) -> Key {
    let mut key = Key::default();
    key.copy_from_slice(&digest(&SHA256, bytes).as_ref()[..16]);
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_record_costs_only_itself() {
        let dir = tempfile::tempdir().unwrap();
        let open = |identity| VectorCache::open(Some(dir.path()), identity);
        let embedding = |value| Embedding::from_vector(vec![1.0, value]);
        let cache = open("model");
        cache.add(&["a".into(), "b".into()], vec![embedding(1.0), embedding(2.0)]);
        let file = cache.file.unwrap();
        fs::write(&file, fs::read(&file).unwrap().split_last().unwrap().1).unwrap();
        open("model").add(&["c".into()], vec![embedding(3.0)]);

        let kept = ["a", "b", "c"].map(|text| open("model").get(text));
        assert_eq!(
            kept,
            [Some(1.0), None, Some(3.0)].map(|it| it.map(|it| Arc::new(embedding(it).into())))
        );
        assert_eq!(open("another model").get("a"), None);
    }
}
