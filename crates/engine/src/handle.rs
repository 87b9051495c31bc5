//! Typed references to the results of earlier steps.

use std::sync::{Arc, OnceLock};

/// A step's position in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(pub(crate) usize);

/// The result of a step, once it has one. It belongs to the graph that returned it.
#[derive(Clone, Debug)]
pub struct Handle<T> {
    pub(crate) id: StepId,
    pub(crate) value: Arc<OnceLock<T>>,
}

impl<T> Handle<T> {
    /// The result, if the step has run or has nothing to do.
    pub fn known(&self) -> Option<&T> {
        self.value.get()
    }

    /// An input that orders a step after this one without taking its result.
    pub fn done(&self) -> Done {
        Done(self.id)
    }
}

/// The end of a step, whatever its result.
#[derive(Clone, Copy, Debug)]
pub struct Done(pub(crate) StepId);

/// What a step takes: a handle, or any tuple, list or option of them.
pub trait Inputs: Send + Sync {
    type Values: Send;

    /// Appends the steps that these inputs come from.
    fn edges(&self, edges: &mut Vec<StepId>);

    /// The values, if all are known.
    fn values(&self) -> Option<Self::Values>;
}

impl<T: Clone + Send + Sync> Inputs for Handle<T> {
    type Values = T;

    fn edges(&self, edges: &mut Vec<StepId>) {
        edges.push(self.id);
    }

    fn values(&self) -> Option<T> {
        self.known().cloned()
    }
}

impl Inputs for Done {
    type Values = ();

    fn edges(&self, edges: &mut Vec<StepId>) {
        edges.push(self.0);
    }

    fn values(&self) -> Option<()> {
        Some(())
    }
}

impl<I: Inputs> Inputs for Vec<I> {
    type Values = Vec<I::Values>;

    fn edges(&self, edges: &mut Vec<StepId>) {
        self.iter().for_each(|input| input.edges(edges));
    }

    fn values(&self) -> Option<Self::Values> {
        self.iter().map(Inputs::values).collect()
    }
}

impl<I: Inputs> Inputs for Option<I> {
    type Values = Option<I::Values>;

    fn edges(&self, edges: &mut Vec<StepId>) {
        self.iter().for_each(|input| input.edges(edges));
    }

    fn values(&self) -> Option<Self::Values> {
        match self {
            Some(input) => input.values().map(Some),
            None => Some(None),
        }
    }
}

impl Inputs for () {
    type Values = ();

    fn edges(&self, _: &mut Vec<StepId>) {}

    fn values(&self) -> Option<()> {
        Some(())
    }
}

macro_rules! tuple_inputs {
    ($($input:ident $index:tt),+) => {
        impl<$($input: Inputs),+> Inputs for ($($input,)+) {
            type Values = ($($input::Values,)+);

            fn edges(&self, edges: &mut Vec<StepId>) {
                $(self.$index.edges(edges);)+
            }

            fn values(&self) -> Option<Self::Values> {
                Some(($(self.$index.values()?,)+))
            }
        }
    };
}

tuple_inputs!(A 0, B 1);
tuple_inputs!(A 0, B 1, C 2);
tuple_inputs!(A 0, B 1, C 2, D 3);
