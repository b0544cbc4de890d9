//! Declares a set of options once, for every front end.

/// Declares each option by its name, its type, and the method of `Value` that reads it.
macro_rules! options {
    (
        $(#[$about:meta])* $set:ident of $scope:literal;
        $($(#[$doc:meta])* $name:ident: $type:ty = $read:ident,)*
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $set {
            $($(#[$doc])* pub $name: Option<$type>,)*
        }

        impl $set {
            /// The name of every option.
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            /// Sets the option called `name`. NULL unsets it.
            pub fn set(&mut self, name: &str, value: &super::Value) -> crate::Result<()> {
                let given = (*value != super::Value::Null).then_some(value);
                match name {
                    $(stringify!($name) => self.$name = given.map(|v| v.$read(name)).transpose()?,)*
                    _ => return Err(crate::Error::not_found("option", name, $scope, Self::NAMES)),
                }
                Ok(())
            }

            /// These options with `name` set to `value`.
            pub fn with(mut self, name: &str, value: impl Into<super::Value>) -> crate::Result<Self> {
                self.set(name, &value.into())?;
                Ok(self)
            }

            /// The options that are set, in a form that [`Self::set`] reads back.
            pub fn values(&self) -> Vec<(&'static str, super::Value)> {
                let all = [$((stringify!($name), self.$name.clone().map(super::Value::from))),*];
                all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
            }

            /// These options, with those of `fallback` where they are not set.
            pub fn or(self, fallback: Self) -> Self {
                Self { $($name: self.$name.or(fallback.$name),)* }
            }
        }
    };
}

/// Makes values of types whose text reads back as the same.
macro_rules! value_from_display {
    ($($type:ty),*) => {$(
        impl From<$type> for super::Value {
            fn from(value: $type) -> Self {
                Self::Text(value.to_string())
            }
        }
    )*};
}

pub(super) use {options, value_from_display};
