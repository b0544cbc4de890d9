//! The settings that every host offers.

/// A setting of type VARCHAR, empty by default, that each connection sets for itself.
pub struct Setting {
    /// The name in SQL.
    pub name: &'static str,
    /// One sentence on what it does.
    pub doc: &'static str,
}

pub(super) const NAMESPACE: Setting = Setting {
    name: "lance_group_namespace",
    doc: "Where dotted group names are looked up: a folder, a bucket or a REST catalog's URL.",
};

pub(super) const NAMESPACE_OPTIONS: Setting = Setting {
    name: "lance_group_namespace_options",
    doc: "A map of headers and other options for a REST catalog.",
};

pub(super) const STORAGE_OPTIONS: Setting = Setting {
    name: "lance_group_storage_options",
    doc: "A map of storage options for every call, below those that a call gives itself.",
};

pub(super) const FSYNC: Setting = Setting {
    name: "lance_group_fsync",
    doc: "Whether a local commit syncs its files before it returns. The default is true.",
};

/// Every setting.
pub static SETTINGS: &[Setting] = &[NAMESPACE, NAMESPACE_OPTIONS, STORAGE_OPTIONS, FSYNC];
