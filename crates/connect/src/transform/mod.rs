//! Kafka Connect's single message transforms, and the predicates that say where they apply.

mod cast;
mod changes;
mod fields;
mod headers;
mod predicates;
mod routing;
mod time;

use crate::data::{Data, Record};
use crate::plugin::{Error, Explain, Reader, Result, Setting, Settings, names_class};
pub use predicates::PREDICATES;

const MAX_TRANSFORMS: usize = 100;

/// Says whether the record goes on.
type Step = Box<dyn Fn(&mut Record) -> Result<bool>>;

pub struct Transform {
    pub class: &'static str,
    pub summary: &'static str,
    pub settings: &'static [Setting],
    make: Make,
}

enum Make {
    Whole(fn(&Settings) -> Result<Step>),
    /// Its class is followed by `$Key` or `$Value`.
    Sided(fn(&Settings, Side) -> Result<Step>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Key,
    Value,
}

impl Side {
    fn of(self, record: &mut Record) -> &mut Data {
        if self == Side::Key { &mut record.key } else { &mut record.value }
    }

    /// Null is left as it is.
    fn mapping(self, map: impl Fn(Data) -> Result<Data> + 'static) -> Result<Step> {
        Ok(Box::new(move |record| {
            let data = self.of(record);
            if !data.is_null() {
                *data = map(std::mem::replace(data, Data::NULL))?;
            }
            Ok(true)
        }))
    }
}

pub fn all() -> impl Iterator<Item = &'static Transform> {
    [cast::ALL, changes::ALL, fields::ALL, headers::ALL, routing::ALL, time::ALL].into_iter().flatten()
}

impl Transform {
    pub fn classes(&self) -> Vec<String> {
        let endings: &[&str] = if let Make::Sided(_) = self.make { &["$Key", "$Value"] } else { &[""] };
        endings.iter().map(|ending| format!("{}{ending}", self.class)).collect()
    }
}

pub const COMMON: &[Setting] = &[
    Setting::text("type", "Its class.").required(),
    Setting::text("predicate", "It applies only to records that meet the predicate of this name."),
    Setting::flag("negate", "It applies only to those that do not."),
];

struct Link {
    name: String,
    step: Step,
    /// A predicate's place, and what it must say.
    condition: Option<(usize, bool)>,
}

pub struct Chain {
    links: Vec<Link>,
    predicates: Vec<predicates::Test>,
}

impl Chain {
    pub fn configure(reader: &mut Reader, common: &Settings) -> Option<Chain> {
        let (names, tests) = (common.list("transforms"), common.list("predicates"));
        for (key, list) in [("transforms", &names), ("predicates", &tests)] {
            if list.len() > MAX_TRANSFORMS || !itertools::Itertools::all_unique(&mut list.iter()) {
                reader.faults.push(
                    common.fault(key, format_args!("it takes at most {MAX_TRANSFORMS} names, each once")),
                );
                return None;
            }
        }
        // Each is read even after one has failed, so that all faults are named.
        let predicates = Vec::from_iter(tests.iter().map(|name| predicates::configure(reader, name)));
        let links = Vec::from_iter(names.into_iter().map(|name| link(reader, name, &tests)));
        Some(Chain {
            links: links.into_iter().collect::<Option<_>>()?,
            predicates: predicates.into_iter().collect::<Option<_>>()?,
        })
    }

    /// Says whether the record goes on.
    pub fn apply(&self, record: &mut Record) -> Result<bool> {
        for Link { name, step, condition } in &self.links {
            let applies = condition.is_none_or(|(place, wanted)| self.predicates[place](record) == wanted);
            if applies && !step(record).of_record().within(format_args!("the transform {name}"))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }
}

fn link(reader: &mut Reader, name: String, predicates: &[String]) -> Option<Link> {
    let prefix = format!("transforms.{name}.");
    let common = reader.section(&prefix, &[COMMON]);
    let class = common.optional("type")?;
    let find =
        |it: &'static Transform| Some((it, it.classes().iter().position(|it| names_class(class, it, ""))?));
    let Some((transform, side)) = all().find_map(find) else {
        let remedy = "GET /connector-plugins?connectorsOnly=false lists them";
        reader.faults.push(common.fault("type", format_args!("there is no such transform; {remedy}")));
        return None;
    };
    let settings = reader.section(&prefix, &[transform.settings]);
    reader.attempt(|| {
        let place = |wanted| predicates.iter().position(|it| it == wanted);
        let condition = match common.optional("predicate").map(place) {
            Some(None) => return Err(common.fault("predicate", "it is not among `predicates`")),
            None if common.flag("negate") => return Err(common.fault("negate", "it needs a predicate")),
            place => place.flatten().map(|place| (place, !common.flag("negate"))),
        };
        let step = match transform.make {
            Make::Whole(make) => make(&settings)?,
            Make::Sided(make) => make(&settings, [Side::Key, Side::Value][side])?,
        };
        Ok(Link { name, step, condition })
    })
}

/// A list of `left:right`.
fn pairs(settings: &Settings, key: &str) -> Result<Vec<(String, String)>> {
    let pair = |item: String| match item.split_once(':') {
        Some((left, right)) => Ok((left.trim().to_owned(), right.trim().to_owned())),
        None => Err(settings.fault(key, format_args!("{item:?} has no colon"))),
    };
    settings.list(key).into_iter().map(pair).collect()
}

/// In a record with a schema a field that is missing is a mistake. Without one, it is null.
fn field_of(data: &Data, name: &str) -> Result<Data> {
    let missing = || Error::record(format_args!("it has no field {name}"));
    let may_lack = data.schema.is_none() && matches!(data.value, crate::data::Value::Struct(_));
    data.field(name).or(may_lack.then_some(Data::NULL)).ok_or_else(missing)
}

/// Changes a struct's fields, and keeps its name.
fn reshape(
    data: Data,
    change: impl FnOnce(&mut Vec<(std::sync::Arc<str>, Data)>) -> Result<()>,
) -> Result<Data> {
    let like = data.schema.clone();
    let mut fields = data.into_fields()?;
    change(&mut fields)?;
    let mut seen = std::collections::HashSet::new();
    if let Some((name, _)) = fields.iter().find(|(name, _)| !seen.insert(&**name)) {
        crate::reject!("it would have two fields named {name}");
    }
    let reshaped = Data::from_fields(like.as_deref(), fields);
    Ok(Data { schema: reshaped.schema.filter(|_| like.is_some()), ..reshaped })
}
