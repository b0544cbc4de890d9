//! Finds the columns that an expression names, and the operator or function for each call.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::physical_expr::expressions::Column;
use datafusion::sql::sqlparser::ast::Ident;

use super::syntax::Syntax;
use super::term::Term;
use super::{
    arithmetic, cast, compare, is_unsupported, library, literal, logic, math, nested, pattern,
    text, time, types, unsupported,
};
use crate::{Error, Result};

/// Gives nothing unless it has a function of that name for those arguments.
type Family = fn(&str, &[Term]) -> Result<Option<Term>>;

const FAMILIES: [Family; 8] = [
    compare::call,
    logic::call,
    arithmetic::call,
    math::call,
    time::call,
    text::call,
    pattern::call,
    nested::call,
];

/// A column, or a field that is nested in structs.
pub(super) struct Input<'a> {
    column: usize,
    path: Vec<String>,
    pub field: &'a Field,
}

pub(super) struct Binder<'a> {
    schema: &'a Schema,
    scope: &'a str,
    pub inputs: Vec<(usize, Vec<String>)>,
}

impl<'a> Binder<'a> {
    pub fn new(schema: &'a Schema, scope: &'a str) -> Self {
        Self { schema, scope, inputs: Vec::new() }
    }

    /// A condition of which it only matters whether it is true.
    pub fn filter(&mut self, syntax: &Syntax) -> Result<Term> {
        match syntax {
            Syntax::Call(name, parts) if name == "AND" || name == "OR" => {
                let parts = parts.iter().map(|it| self.filter(it)).collect::<Result<Vec<_>>>()?;
                if name == "AND" { logic::all_true(&parts) } else { logic::any(&parts) }
            }
            _ => logic::condition(&self.term(syntax)?),
        }
    }

    pub fn term(&mut self, syntax: &Syntax) -> Result<Term> {
        if let Some(input) = self.input(syntax) {
            return self.read(input);
        }
        match syntax {
            Syntax::Name(names) => self.map_entry(names),
            Syntax::Null => Ok(Term::null(&DataType::Null)),
            Syntax::Boolean(value) => {
                Ok(Term::constant(Arc::new(BooleanArray::from(vec![*value]))))
            }
            Syntax::Number(number) => literal::number(number),
            Syntax::Text(text) => Ok(literal::text(text)),
            Syntax::Cast { value, to, is_try: false } => cast::cast(&self.term(value)?, to),
            Syntax::Cast { value, to, is_try: true } => cast::cast_or(&self.term(value)?, to, true),
            Syntax::Call(name, arguments) => match &arguments[..] {
                [Syntax::Call(row, left), others @ ..]
                    if row == "ROW" && (name == "IN" || name == "=") =>
                {
                    self.row_in(left, others)
                }
                // DataFusion's `encode` takes a hash as bytes, and DuckDB's `sha256` gives text.
                [Syntax::Call(hash, value), format] if name == "encode" && hash == "sha256" => {
                    let bytes = library::planned(hash, &self.terms(value)?)?;
                    call(name, &[bytes, self.term(format)?])
                }
                _ => call(name, &self.terms(arguments)?),
            },
        }
    }

    fn terms(&mut self, syntax: &[Syntax]) -> Result<Vec<Term>> {
        syntax.iter().map(|it| self.term(it)).collect()
    }

    /// `(a, b) IN ((1, 2), (3, 4))`. Inside a row, NULL equals NULL.
    fn row_in(&mut self, row: &[Syntax], others: &[Syntax]) -> Result<Term> {
        let (row, mut matches) = (self.terms(row)?, Vec::new());
        row.iter().try_for_each(|it| it.check_repeatable("IN"))?;
        for other in others {
            let other = match other {
                Syntax::Call(name, other) if name == "ROW" && other.len() == row.len() => other,
                _ => return Err(unsupported("comparing a row with anything but a row as long")),
            };
            let pairs = row.iter().cloned().zip(self.terms(other)?);
            let same = pairs.map(|(a, b)| logic::not(&compare::distinct(&[a, b])?));
            matches.push(logic::all(&same.collect::<Result<Vec<_>>>()?)?);
        }
        logic::any(&matches)
    }

    /// The column or nested field that `syntax` is, if it is one.
    pub fn input(&self, syntax: &Syntax) -> Option<Input<'a>> {
        match syntax {
            Syntax::Name(names) => self.named(&dotted(names)),
            Syntax::Call(name, arguments) if name == "[]" => {
                let [parent, Syntax::Text(name)] = &arguments[..] else { return None };
                let mut input = self.input(parent)?;
                let DataType::Struct(fields) = input.field.data_type() else { return None };
                input.field = &fields[nested::position(fields, name)?];
                input.path.push(input.field.name().clone());
                Some(input)
            }
            _ => None,
        }
    }

    /// A column of exactly that name, else a dotted path, else either in another case.
    fn named(&self, name: &str) -> Option<Input<'a>> {
        let (column, chain) = [str::eq, str::eq_ignore_ascii_case]
            .into_iter()
            .find_map(|same| chain(self.schema.fields(), name, same))?;
        let path = chain[1..].iter().map(|field| field.name().clone()).collect();
        Some(Input { column, path, field: chain[chain.len() - 1] })
    }

    fn read(&mut self, Input { column, path, field }: Input) -> Result<Term> {
        let top = self.schema.field(column).name();
        let name = path.iter().fold(top.clone(), |name, part| format!("{name}.{part}"));
        // A column may have the very name that is the dotted path of another's field.
        let is_named = self.named(&name).is_some_and(|it| it.column == column && it.path == path);
        let input = (column, path);
        let at = self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        });
        let data_type = types::canonical(field.data_type());
        let mut term = Term::computed(Arc::new(Column::new(&name, at)), data_type, &[])?;
        term.column = is_named.then(|| name.into());
        Ok(term)
    }

    /// `map.key`, which is all that a name can be that is no input.
    fn map_entry(&mut self, names: &[Ident]) -> Result<Term> {
        if let [map @ .., key] = names
            && let Some(map) = self.named(&dotted(map))
            && matches!(map.field.data_type(), DataType::Map(..))
        {
            return call("[]", &[self.read(map)?, literal::text(&key.value)]);
        }
        let name = dotted(names);
        let known = known_names(self.schema.fields(), name.contains('.'));
        Err(Error::not_found("column", name, self.scope, known))
    }
}

/// Our own function for these arguments, or else the library's.
fn call(name: &str, arguments: &[Term]) -> Result<Term> {
    match FAMILIES.iter().find_map(|family| family(name, arguments).transpose()) {
        Some(Err(error)) if is_unsupported(&error) => {
            return library::call(name, arguments).ok().flatten().ok_or(error);
        }
        Some(own) => return own,
        None => {}
    }
    if let Some(term) = library::call(name, arguments)? {
        return Ok(term);
    }
    let types: Vec<_> = arguments.iter().map(|it| types::name(&it.data_type)).collect();
    Err(unsupported(match &types[..] {
        [left, right] if !name.starts_with(char::is_lowercase) => format!("{left} {name} {right}"),
        _ => format!("{name}({})", types.join(", ")),
    }))
}

fn dotted(names: &[Ident]) -> String {
    names.iter().map(|name| name.value.as_str()).collect::<Vec<_>>().join(".")
}

/// The fields down to the one that `name` is the dotted path of, and the index of the first.
fn chain<'a>(
    fields: &'a Fields,
    name: &str,
    same: fn(&str, &str) -> bool,
) -> Option<(usize, Vec<&'a Field>)> {
    if let Some(at) = fields.iter().position(|field| same(field.name(), name)) {
        return Some((at, vec![fields[at].as_ref()]));
    }
    fields.iter().enumerate().find_map(|(at, field)| {
        let DataType::Struct(children) = field.data_type() else { return None };
        let (head, rest) = name.split_at_checked(field.name().len())?;
        let rest = rest.strip_prefix('.').filter(|_| same(field.name(), head))?;
        Some((at, [vec![field.as_ref()], chain(children, rest, same)?.1].concat()))
    })
}

/// The names that can be given, with the paths into structs if `nested`.
fn known_names(fields: &Fields, nested: bool) -> Vec<String> {
    let mut all = Vec::new();
    for field in fields {
        all.push(field.name().clone());
        if let (true, DataType::Struct(children)) = (nested, field.data_type()) {
            let children = known_names(children, true).into_iter();
            all.extend(children.map(|child| format!("{}.{child}", field.name())));
        }
    }
    all
}
