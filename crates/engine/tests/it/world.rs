//! A small cloud that refuses whatever is done out of order, and can fail on request.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kedger_engine::{
    AfterFailure, CancellationToken, Failure, Found, Graph, Handle, Name, Removal, Run, Work,
};
use tokio::time::{Instant, sleep};

/// A resource that takes `seconds` to make or delete and rests on earlier ones.
#[derive(Clone, Debug)]
pub struct Thing {
    pub rests_on: Vec<usize>,
    pub seconds: u64,
}

/// What happens to one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Served,
    Refused,
    ReplyLost,
    RequestLost,
}

pub struct World {
    pub things: Vec<Thing>,
    /// What exists, in the order it was made; a duplicate shows twice.
    pub existing: Mutex<Vec<usize>>,
    pub fates: Mutex<VecDeque<Fate>>,
}

impl World {
    pub fn new(things: Vec<Thing>) -> Self {
        Self {
            things,
            existing: Mutex::default(),
            fates: Mutex::default(),
        }
    }

    pub fn sorted(&self) -> Vec<usize> {
        let mut existing = self.existing.lock().unwrap().clone();
        existing.sort_unstable();
        existing
    }

    pub fn has(&self, thing: usize) -> bool {
        self.existing.lock().unwrap().contains(&thing)
    }

    /// The steps towards a world of exactly the first `wanted` things.
    pub fn towards(&self, wanted: usize) -> Graph<'_> {
        let mut graph = Graph::new();
        let mut handles: Vec<Handle<usize>> = Vec::new();
        let mut removals: Vec<Option<Removal>> = Vec::new();
        for (index, thing) in self.things.iter().enumerate() {
            let name = Name::new("thing", index);
            let mut removal = None;
            if index < wanted {
                let inputs: Vec<_> = thing
                    .rests_on
                    .iter()
                    .map(|&base| handles[base].clone())
                    .collect();
                let found = if self.has(index) {
                    Found::Matches(index)
                } else {
                    Found::Missing(String::new())
                };
                let work = Work::new(move |bases, _| self.create(index, bases)).or_look(
                    move |_| async move {
                        match self.fate() {
                            Fate::Served => Ok(self.has(index).then_some(index)),
                            _ => Err(Failure::transient("no answer")),
                        }
                    },
                );
                handles.push(graph.ensure(name, inputs, found, work));
            } else if self.has(index) {
                let bases = thing.rests_on.iter().filter_map(|&base| removals[base]);
                removal =
                    Some(graph.remove(name, "", bases, Work::new(move |(), _| self.delete(index))));
            }
            removals.push(removal);
        }
        graph
    }

    fn fate(&self) -> Fate {
        self.fates
            .lock()
            .unwrap()
            .pop_front()
            .unwrap_or(Fate::Served)
    }

    async fn create(&self, index: usize, bases: Vec<usize>) -> Result<usize, Failure> {
        assert_eq!(
            bases, self.things[index].rests_on,
            "a step gets its own inputs"
        );
        assert!(
            bases.iter().all(|&base| self.has(base)),
            "{index} was started too early"
        );
        let fate = self.fate();
        if matches!(fate, Fate::Served | Fate::ReplyLost) {
            sleep(Duration::from_secs(self.things[index].seconds)).await;
            self.existing.lock().unwrap().push(index);
        }
        match fate {
            Fate::Served => Ok(index),
            Fate::Refused => Err(Failure::transient("busy")),
            Fate::ReplyLost | Fate::RequestLost => Err(Failure::ambiguous("timed out")),
        }
    }

    async fn delete(&self, index: usize) -> Result<(), Failure> {
        let in_use = self
            .sorted()
            .iter()
            .any(|&other| self.things[other].rests_on.contains(&index));
        assert!(!in_use, "{index} was deleted while in use");
        sleep(Duration::from_secs(self.things[index].seconds)).await;
        self.existing
            .lock()
            .unwrap()
            .retain(|&other| other != index);
        Ok(())
    }
}

/// A run of at most `seconds` that stops at the first failure.
pub fn run(seconds: u64) -> Run {
    Run {
        observer: Arc::new(|_| {}),
        interrupt: CancellationToken::new(),
        deadline: Instant::now() + Duration::from_secs(seconds),
        after_failure: AfterFailure::Stop,
    }
}
