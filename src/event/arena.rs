//! Short-lived objects behind typed ids, which keep events small.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// The id of a removed object is given to the next one, so a kept id may come to name another.
pub(crate) struct Arena<Id, T> {
    slots: slab::Slab<T>,
    id: PhantomData<Id>,
}

impl<Id, T> Default for Arena<Id, T> {
    fn default() -> Self {
        Self {
            slots: slab::Slab::new(),
            id: PhantomData,
        }
    }
}

impl<Id: From<usize> + Into<usize>, T> Arena<Id, T> {
    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> Id {
        self.slots.insert(value).into()
    }

    /// The id that the next object will get.
    pub(crate) fn next_id(&self) -> Id {
        self.slots.vacant_key().into()
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: Id) -> T {
        self.slots.remove(id.into())
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub(crate) fn get(&self, id: Id) -> Option<&T> {
        self.slots.get(id.into())
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        self.slots.get_mut(id.into())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        self.slots.iter().map(|(id, value)| (id.into(), value))
    }

    pub(crate) fn ids(&self) -> Vec<Id> {
        self.iter().map(|(id, _)| id).collect()
    }
}

impl<Id: Into<usize>, T> Index<Id> for Arena<Id, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        &self.slots[id.into()]
    }
}

impl<Id: Into<usize>, T> IndexMut<Id> for Arena<Id, T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.slots[id.into()]
    }
}
