//! Filtering, sorting and paging, for every list alike.

use std::cmp::Ordering;

use serde::Deserialize;
use serde_json::{Value, json};

use super::labels::{Labels, Selector};
use super::refusal::{Refusal, Result, require};

pub(super) const LARGEST_PAGE: usize = 50;
const USUAL_PAGE: usize = 25;

pub(super) type Query = [(String, String)];

/// What a list can be asked for, besides pages.
pub(super) struct Listing {
    /// Each parameter with the values that it takes, or with none if it takes any.
    pub filters: &'static [(&'static str, &'static [&'static str])],
    pub sorts: &'static [&'static str],
}

impl Listing {
    pub const LABELLED: Self = Self {
        filters: &[("name", &[]), ("label_selector", &[])],
        sorts: &["id", "name", "created"],
    };

    /// One page of `items`, under `key`.
    pub fn page(&self, key: &str, items: Vec<Value>, query: &Query) -> Result<Value> {
        let items = self.select(items, query)?;
        let page = number(query, "page")?.unwrap_or(1);
        let size = number(query, "per_page")?.map_or(USUAL_PAGE, |it| it.min(LARGEST_PAGE));
        let (total, last) = (items.len(), items.len().div_ceil(size).max(1));
        let skipped = (page - 1).saturating_mul(size);
        let items: Vec<_> = items.into_iter().skip(skipped).take(size).collect();
        let mut body = json!({"meta": {"pagination": {
            "page": page,
            "per_page": size,
            "previous_page": (page > 1).then(|| page - 1),
            "next_page": (page < last).then(|| page + 1),
            "last_page": last,
            "total_entries": total,
        }}});
        body[key] = items.into();
        Ok(body)
    }

    /// All the items that pass the filters, in order.
    pub fn select(&self, mut items: Vec<Value>, query: &Query) -> Result<Vec<Value>> {
        for (name, _) in query {
            let known = ["page", "per_page", "sort"].contains(&name.as_str())
                || self.filters.iter().any(|(filter, _)| filter == name);
            require(known, name, "is no parameter of this list")?;
        }
        for (name, allowed) in self.filters {
            let wanted: Vec<_> = values(query, name).collect();
            let valid = allowed.is_empty() || wanted.iter().all(|it| allowed.contains(it));
            require(valid, name, &format!("must be one of {allowed:?}"))?;
            filter(&mut items, name, &wanted)?;
        }
        // Sorting is stable, so the first key is applied last.
        for sort in values(query, "sort").rev() {
            let (field, direction) = sort.split_once(':').unwrap_or((sort, "asc"));
            let valid = self.sorts.contains(&field) && ["asc", "desc"].contains(&direction);
            require(valid, "sort", &format!("must be one of {:?}", self.sorts))?;
            items.sort_by(|one, other| match direction {
                "asc" => compare(&one[field], &other[field]),
                _ => compare(&other[field], &one[field]),
            });
        }
        Ok(items)
    }
}

fn filter(items: &mut Vec<Value>, name: &str, wanted: &[&str]) -> Result<()> {
    match (name, wanted) {
        // The list of images is chosen by this one before it gets here.
        (_, []) | ("include_deprecated", _) => {}
        ("label_selector", [.., text]) => {
            let selector = Selector::parse(text)?;
            let labels = |item: &Value| Labels::deserialize(&item["labels"]).unwrap_or_default();
            items.retain(|item| selector.matches(&labels(item)));
        }
        _ => items.retain(|item| match &item[name] {
            Value::String(text) => wanted.contains(&text.as_str()),
            other => wanted.contains(&other.to_string().as_str()),
        }),
    }
    Ok(())
}

fn compare(one: &Value, other: &Value) -> Ordering {
    (one.as_u64(), one.as_str()).cmp(&(other.as_u64(), other.as_str()))
}

pub(super) fn values<'a>(
    query: &'a Query,
    name: &'a str,
) -> impl DoubleEndedIterator<Item = &'a str> {
    let named = query.iter().filter(move |(key, _)| key == name);
    named.map(|(_, value)| value.as_str())
}

pub(super) fn number(query: &Query, name: &str) -> Result<Option<usize>> {
    match values(query, name).next_back().map(str::parse) {
        None => Ok(None),
        Some(Ok(number @ 1..)) => Ok(Some(number)),
        Some(_) => Err(Refusal::invalid(name, "must be a number from 1")),
    }
}
