//! Avro's container files.

use kasen_connect::convert::avro;
use kasen_connect::data::{Schema, Value};
use kasen_connect::plugin::{Explain, Result};
use kasen_formats::SchemaType;

const BLOCK_BYTES: usize = 64 << 10;
/// Fixed, so that the same records give the same file.
const SYNC: &[u8; 16] = b"\x9a\x1f\xd3\x6b\x42\xe7\x05\xbc\x71\x88\x2e\xf4\x5d\xa9\x30\xc6";

pub struct Container {
    text: String,
    schema: kasen_formats::Schema,
    blocks: Vec<u8>,
    open: Vec<u8>,
    count: usize,
    bytes: usize,
}

fn write_size(size: usize, out: &mut Vec<u8>) {
    kasen_formats::write_avro_long(size as i64, out);
}

impl Container {
    pub fn new(schema: &Schema) -> Result<Container> {
        let text = avro::text(schema);
        let schema = kasen_formats::Schema::parse(SchemaType::Avro, &text, &[]).of_record()?;
        Ok(Container { text, schema, blocks: Vec::new(), open: Vec::new(), count: 0, bytes: 0 })
    }

    /// It is more than 0 once there is a record, even an empty one.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, value: &Value) -> Result<()> {
        let before = self.open.len();
        self.schema.encode(0, value, &mut self.open).inspect_err(|_| self.open.truncate(before))?;
        (self.count, self.bytes) = (self.count + 1, self.bytes + 1 + self.open.len() - before);
        if self.open.len() >= BLOCK_BYTES {
            self.end_block();
        }
        Ok(())
    }

    fn end_block(&mut self) {
        write_size(std::mem::take(&mut self.count), &mut self.blocks);
        write_size(self.open.len(), &mut self.blocks);
        self.blocks.extend(self.open.drain(..).chain(*SYNC));
    }

    pub fn finish(mut self) -> Vec<u8> {
        if self.count > 0 {
            self.end_block();
        }
        let mut head = b"Obj\x01".to_vec();
        write_size(2, &mut head);
        for text in ["avro.codec", "null", "avro.schema", &self.text] {
            write_size(text.len(), &mut head);
            head.extend(text.as_bytes());
        }
        write_size(0, &mut head);
        [&head, &SYNC[..], &self.blocks].concat()
    }
}
