//! Scales down an image that a model API would refuse.

use std::io::Cursor;

use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

/// The longest side after scaling. Anthropic allows no more in a request with over 20 images, and
/// shrinks larger images to about this anyway.
const SCALED_SIDE: usize = 2000;
/// The most pixels that are decoded: 256 MiB, or a screenshot of a page that is 50 screens long.
const MAX_PIXELS: usize = 64 << 20;

/// An image with eight bits for each of its channels: grey or RGB, with or without alpha.
struct Pixels {
    width: usize,
    height: usize,
    bytes: Vec<u8>,
}

/// The image as a smaller PNG of at most `max_bytes`. The error is a clause about the image.
pub(super) fn to_smaller_png(
    image: &[u8],
    mime_type: &str,
    max_bytes: usize,
) -> Result<Vec<u8>, &'static str> {
    let pixels = match mime_type {
        "image/png" => decode_png(image),
        "image/jpeg" => decode_jpeg(image),
        "image/webp" => decode_webp(image),
        _ => decode_gif(image),
    };
    let pixels = pixels.filter(|it| (1..=4).contains(&it.channels()));
    let pixels = pixels.ok_or("it is too large for the model, and cannot be scaled")?;
    let mut side = SCALED_SIDE.min(pixels.width.max(pixels.height));
    loop {
        let png = pixels.scaled(side).to_png().map_err(|_| "it cannot be written as PNG")?;
        if png.len() <= max_bytes || side == 1 {
            return Ok(png);
        }
        side = (side * 2 / 3).max(1);
    }
}

/// The size, if an image of that size may be decoded.
fn checked_size(width: u32, height: u32) -> Option<(usize, usize)> {
    let (width, height) = (width as usize, height as usize);
    (1..=MAX_PIXELS).contains(&width.saturating_mul(height)).then_some((width, height))
}

fn decode_png(image: &[u8]) -> Option<Pixels> {
    let mut decoder = png::Decoder::new(Cursor::new(image));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info().ok()?;
    checked_size(reader.info().width, reader.info().height)?;
    let mut bytes = vec![0; reader.output_buffer_size()?];
    let frame = reader.next_frame(&mut bytes).ok()?;
    bytes.truncate(frame.buffer_size());
    let (width, height) = checked_size(frame.width, frame.height)?;
    Some(Pixels { width, height, bytes })
}

fn decode_jpeg(image: &[u8]) -> Option<Pixels> {
    let options = DecoderOptions::default().jpeg_set_out_colorspace(ColorSpace::RGB);
    let options = options.set_max_width(u16::MAX.into()).set_max_height(u16::MAX.into());
    let mut decoder = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(image), options);
    decoder.decode_headers().ok()?;
    let info = decoder.info()?;
    let (width, height) = checked_size(info.width.into(), info.height.into())?;
    Some(Pixels { width, height, bytes: decoder.decode().ok()? })
}

fn decode_webp(image: &[u8]) -> Option<Pixels> {
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(image)).ok()?;
    let (width, height) = checked_size(decoder.dimensions().0, decoder.dimensions().1)?;
    let mut bytes = vec![0; decoder.output_buffer_size()?];
    decoder.read_image(&mut bytes).ok()?;
    Some(Pixels { width, height, bytes })
}

/// The first frame.
fn decode_gif(image: &[u8]) -> Option<Pixels> {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::RGBA);
    let mut decoder = options.read_info(image).ok()?;
    let frame = decoder.next_frame_info().ok()??;
    let (width, height) = checked_size(frame.width.into(), frame.height.into())?;
    let mut bytes = vec![0; decoder.buffer_size()];
    decoder.read_into_buffer(&mut bytes).ok()?;
    Some(Pixels { width, height, bytes })
}

impl Pixels {
    fn channels(&self) -> usize {
        self.bytes.len() / (self.width * self.height)
    }

    /// The image with its longer side at `side`. Each pixel is the mean of those that it replaces.
    fn scaled(&self, side: usize) -> Self {
        let (longer, channels) = (self.width.max(self.height), self.channels());
        let [width, height] = [self.width, self.height].map(|it| (it * side / longer).max(1));
        let span = |at: usize, old: usize, new: usize| at * old / new..(at + 1) * old / new;
        let mut bytes = Vec::with_capacity(width * height * channels);
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            let (rows, columns) = (span(y, self.height, height), span(x, self.width, width));
            let (mut sums, count) = ([0_u64; 4], (rows.len() * columns.len()) as u64);
            for row in rows {
                let start = (row * self.width + columns.start) * channels;
                for pixel in self.bytes[start..][..columns.len() * channels].chunks_exact(channels)
                {
                    sums.iter_mut().zip(pixel).for_each(|(sum, it)| *sum += u64::from(*it));
                }
            }
            bytes.extend(sums[..channels].iter().map(|sum| (sum / count) as u8));
        }
        Self { width, height, bytes }
    }

    fn to_png(&self) -> Result<Vec<u8>, png::EncodingError> {
        use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, self.width as u32, self.height as u32);
        encoder.set_color([Grayscale, GrayscaleAlpha, Rgb, Rgba][self.channels() - 1]);
        encoder.set_compression(png::Compression::Fast);
        encoder.write_header()?.write_image_data(&self.bytes)?;
        Ok(png)
    }
}
