//! What the files of the checkout say, held against the product.

#![cfg(unix)]

mod layers;
mod manual;
