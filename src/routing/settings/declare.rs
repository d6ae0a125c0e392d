//! The macro that turns the list of routing settings into types, so that each setting is declared
//! only once.

/// Defines `RoutingSettings` and `RoutingOverrides` from entries of this form:
///
/// ```text
/// /// The description in the OpenAPI file.
/// name: GivenType => CheckedType = default, rule;
/// ```
///
/// `rule` is a function from the given value and the limits to the checked value, or to an error
/// message that continues the setting's name. Null turns a setting off if `GivenType` is an
/// `Option`, and otherwise counts as absent.
macro_rules! routing_settings {
    ($(
        $(#[$attribute:meta])*
        $name:ident: $given:ty => $checked:ty = $default:expr, $rule:expr;
    )*) => {
        /// A complete and valid set of routing settings.
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct RoutingSettings {
            $(pub $name: $checked,)*
        }

        impl Default for RoutingSettings {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        /// The settings that a config section, the builder or a request gives. They are checked
        /// when they are applied.
        #[derive(Clone, Default, utoipa::ToSchema)]
        pub(crate) struct RoutingOverrides {
            $($(#[$attribute])* pub $name: Option<$given>,)*
        }

        impl RoutingOverrides {
            pub(crate) fn read(fields: &mut $crate::json::Fields) -> Self {
                Self { $($name: fields.get_with_null(stringify!($name)),)* }
            }

            /// Whether this is the name of a setting that null turns off.
            pub(crate) fn is_nullable(name: &str) -> bool {
                match name {
                    $(stringify!($name) => $crate::json::from_null::<$given>().is_some(),)*
                    _ => false,
                }
            }
        }

        impl RoutingSettings {
            /// Returns these settings with the overrides applied. An override that breaks its
            /// rule is added to `errors` and skipped.
            pub(crate) fn apply(
                &self,
                overrides: RoutingOverrides,
                limits: &$crate::limits::Limits,
                errors: &mut $crate::json::Invalid,
            ) -> Self {
                Self {$(
                    $name: overrides
                        .$name
                        .and_then(|given| errors.check(stringify!($name), $rule(given, limits)))
                        .unwrap_or_else(|| Clone::clone(&self.$name)),
                )*}
            }
        }
    };
}

pub(super) use routing_settings;
