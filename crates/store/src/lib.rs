//! What mcpool keeps on disk.
