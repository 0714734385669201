//! Short-lived objects behind 32-bit ids, which keep events small.

use std::ops::{Index, IndexMut};

/// The id of nothing, which ends a linked list.
pub(crate) const NONE: u32 = u32::MAX;

pub(crate) struct Arena<T>(slab::Slab<T>);

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self(slab::Slab::new())
    }
}

impl<T> Arena<T> {
    pub(crate) fn insert(&mut self, value: T) -> u32 {
        self.0.insert(value) as u32
    }

    pub(crate) fn remove(&mut self, id: u32) -> T {
        self.0.remove(id as usize)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn get(&self, id: u32) -> Option<&T> {
        self.0.get(id as usize)
    }

    pub(crate) fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.0.get_mut(id as usize)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.0.iter().map(|(id, value)| (id as u32, value))
    }

    pub(crate) fn ids(&self) -> Vec<u32> {
        self.iter().map(|(id, _)| id).collect()
    }
}

impl<T> Index<u32> for Arena<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.0[id as usize]
    }
}

impl<T> IndexMut<u32> for Arena<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.0[id as usize]
    }
}
