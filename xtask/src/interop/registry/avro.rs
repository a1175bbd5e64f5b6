//! Pairs of Avro schemas, made from a seed, on which Kasen and Avro's own library must give one verdict.

use anyhow::{Result, ensure};
use kasen_formats::{Policy, Schema, SchemaType};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::jvm::Jars;
use crate::process::Run;

const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

pub fn agrees(count: u64) -> Result<()> {
    let pairs =
        Vec::from_iter((0..count).map(|seed| [0, 1].map(|side| Maker::schema(seed, side).to_string())));
    let input = String::from_iter(pairs.iter().map(|[reader, writer]| format!("{reader}\t{writer}\n")));
    let jars = Jars::fetch("avro-1.12")?;
    let verdicts = jars
        .compile("interop/registry/avro")?
        .program("Verdicts")
        .run_with_input(input.as_bytes(), super::TIMEOUT)?;
    ensure!(verdicts.lines().count() == pairs.len(), "Java judged {} pairs", verdicts.lines().count());
    for ([reader, writer], expected) in pairs.iter().zip(verdicts.lines()) {
        let compile =
            |text| Schema::parse(SchemaType::Avro, text, &[]).and_then(|it| it.check_defaults().map(|()| it));
        let (found, why) = match compile(reader)
            .and_then(|reader| Ok(reader.objections_to(&compile(writer)?, Policy::Strict)))
        {
            Ok(objections) => {
                (if objections.is_empty() { "COMPATIBLE" } else { "INCOMPATIBLE" }, objections.join("; "))
            }
            Err(error) => ("INVALID", error.to_string()),
        };
        ensure!(
            found == expected,
            "Java says {expected} and Kasen {found} ({why}) of\n{reader}\nreading\n{writer}"
        );
    }
    for verdict in ["COMPATIBLE", "INCOMPATIBLE", "INVALID"] {
        let times = verdicts.lines().filter(|line| *line == verdict).count();
        println!("    {times} pairs are {verdict}");
        ensure!(times * 100 >= pairs.len(), "too few pairs are {verdict}");
    }
    Ok(())
}

/// Both sides of a pair follow one plan, and each now and then departs from it.
struct Maker {
    whims: StdRng,
    defined: Vec<String>,
}

impl Maker {
    fn schema(seed: u64, side: u64) -> Value {
        Maker { whims: StdRng::seed_from_u64(!(2 * seed + side)), defined: Vec::new() }.node(seed, 3)
    }

    fn pick(&mut self, plan: &mut StdRng, count: usize) -> usize {
        let planned = plan.random_range(0..count);
        if self.whims.random_ratio(1, 25) { self.whims.random_range(0..count) } else { planned }
    }

    /// A part has a plan of its own, so that a departure in one leaves the others alike.
    fn node(&mut self, seed: u64, depth: u32) -> Value {
        let plan = &mut StdRng::seed_from_u64(seed);
        let parts: [u64; 5] = plan.random();
        let name = format!("N{}", seed % 1000);
        match self.pick(plan, if depth == 0 { 8 } else { 20 }) {
            0..4 => PRIMITIVES[self.pick(plan, PRIMITIVES.len())].into(),
            4 => self.defined.choose(plan).map_or("int", String::as_str).into(),
            5 => {
                json!({ "type": "bytes", "logicalType": "decimal", "precision": 5 + self.pick(plan, 2), "scale": self.pick(plan, 2) })
            }
            6 => {
                let size = self.pick(plan, 3);
                self.named(plan, &name, json!({ "type": "fixed", "size": size }))
            }
            7 => {
                let mut definition =
                    json!({ "type": "enum", "symbols": &["A", "B", "C"][..=self.pick(plan, 3)] });
                if self.pick(plan, 3) == 0 {
                    definition["default"] = "A".into();
                }
                self.named(plan, &name, definition)
            }
            8 | 9 => json!({ "type": "array", "items": self.node(parts[0], depth - 1) }),
            10 => json!({ "type": "map", "values": self.node(parts[0], depth - 1) }),
            11..14 => {
                let count = 1 + self.pick(plan, 3);
                let mut branches =
                    Vec::from_iter(parts[..count].iter().map(|part| self.node(*part, depth - 1)));
                branches.retain(|branch| !branch.is_array());
                branches.into()
            }
            _ => {
                let mut record = self.named(plan, &name, json!({ "type": "record" }));
                let count = self.pick(plan, parts.len());
                record["fields"] =
                    (0..count).map(|index| self.field(index, parts[index], depth - 1)).collect();
                record
            }
        }
    }

    fn named(&mut self, plan: &mut StdRng, usual: &str, mut definition: Value) -> Value {
        let namespace = ["a", "a.b"][self.pick(plan, 2)];
        let name = format!("{usual}{}", ["", "x"][self.pick(plan, 2)]);
        if self.pick(plan, 2) == 0 {
            definition["aliases"] = json!([usual, format!("a.{usual}x")]);
        }
        self.defined.push(format!("{namespace}.{name}"));
        (definition["name"], definition["namespace"]) = (name.into(), namespace.into());
        definition
    }

    fn field(&mut self, index: usize, seed: u64, depth: u32) -> Value {
        let plan = &mut StdRng::seed_from_u64(!seed);
        let mut field = json!({ "name": format!("{}{index}", ["f", "g"][self.pick(plan, 2)]), "type": self.node(seed, depth) });
        // Java's library fails on an alias that repeats its field's name.
        if self.pick(plan, 2) == 0 && field["name"] != format!("f{index}") {
            field["aliases"] = json!([format!("f{index}")]);
        }
        let fitting = match field["type"].as_str().or(field["type"]["type"].as_str()) {
            Some("int" | "long" | "float" | "double") => json!(1),
            Some("string" | "bytes" | "enum") => json!("A"),
            Some("array") => json!([]),
            Some("map") => json!({}),
            Some("null") => Value::Null,
            _ => return field,
        };
        match self.pick(plan, 100) {
            0 => field["default"] = true.into(),
            1..50 => field["default"] = fitting,
            _ => {}
        }
        field
    }
}
