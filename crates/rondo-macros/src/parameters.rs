//! Sorts a handler's parameters into the call, shared state and arguments.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{
    Attribute, Error, Expr, FnArg, GenericArgument, LitStr, Pat, PatType, PathArguments,
    PathSegment, Signature, Type, ext::IdentExt,
};

use crate::expand::Kind;

#[derive(Default)]
pub(crate) struct Parameters {
    /// The fields of the struct of arguments.
    pub(crate) fields: Vec<TokenStream>,
    /// The type marked `#[args]`, which stands in for that struct.
    pub(crate) whole: Option<Type>,
    /// What is passed for each parameter, given `__cx: &Context` and `__arguments`.
    pub(crate) values: Vec<TokenStream>,
    /// Calls of builder methods, each with its leading dot.
    pub(crate) calls: Vec<TokenStream>,
    /// Whether the schema may say more than decoding checks.
    constrained: bool,
}

impl Parameters {
    /// Also takes the attributes that only we understand off the signature.
    pub(crate) fn take(kind: Kind, signature: &mut Signature) -> syn::Result<Self> {
        let mut parameters = Self::default();
        for input in &mut signature.inputs {
            let FnArg::Typed(parameter) = input else {
                return Err(Error::new_spanned(
                    input,
                    "a handler is a free function: give your type to `Server::state`, and take `State<YourType>` here",
                ));
            };
            let is_ours = |attribute: &mut Attribute| {
                ["doc", "serde", "schemars", "header", "complete", "args"]
                    .iter()
                    .any(|name| attribute.path().is_ident(name))
            };
            let attributes: Vec<_> = parameter.attrs.extract_if(.., is_ours).collect();
            parameters.add(kind, parameter, &attributes)?;
        }
        if !parameters.constrained && parameters.whole.is_none() {
            parameters.calls.push(quote!(.__primitive_arguments()));
        }
        Ok(parameters)
    }

    fn add(
        &mut self,
        kind: Kind,
        parameter: &PatType,
        attributes: &[Attribute],
    ) -> syn::Result<()> {
        let (borrow, ty) = match &*parameter.ty {
            Type::Reference(reference) => (Some(quote!(&)), &*reference.elem),
            ty => (None, ty),
        };
        let value = match last_segment(ty) {
            Some(segment) if segment.ident == "Context" && borrow.is_some() => quote!(__cx),
            Some(segment) if segment.ident == "Context" => quote!(__cx.clone()),
            Some(segment)
                if segment.ident == "State"
                    && let Some(state) = type_argument(segment) =>
            {
                self.calls.push(quote!(.needs::<#state>()));
                quote!(#borrow __cx.state::<#state>())
            }
            _ if attributes.iter().any(|attribute| attribute.path().is_ident("args")) => {
                if self.whole.replace(ty.clone()).is_some() || !self.fields.is_empty() {
                    return Err(beside_args(parameter));
                }
                quote!(#borrow __arguments)
            }
            _ if self.whole.is_some() => return Err(beside_args(parameter)),
            Some(segment) if segment.ident == "str" => {
                let name =
                    self.add_field(kind, parameter, &quote!(::std::string::String), attributes)?;
                quote!(&__arguments.#name)
            }
            _ if borrow.is_some() || has_reference(ty) => {
                let fix = "an argument must own its value, as `String` and `Vec<T>` do; shared state is `State<T>`";
                return Err(Error::new_spanned(&parameter.ty, fix));
            }
            _ => {
                let name = self.add_field(kind, parameter, &quote!(#ty), attributes)?;
                quote!(__arguments.#name)
            }
        };
        self.values.push(value);
        Ok(())
    }

    fn add_field<'a>(
        &mut self,
        kind: Kind,
        parameter: &'a PatType,
        ty: &TokenStream,
        attributes: &[Attribute],
    ) -> syn::Result<&'a syn::Ident> {
        let Pat::Ident(pattern) = &*parameter.pat else {
            let fix = "an argument needs a plain name; to take all arguments as one struct, mark it `#[args]`";
            return Err(Error::new_spanned(&parameter.pat, fix));
        };
        let (name, mut kept) = (&pattern.ident, Vec::new());
        for attribute in attributes {
            match (attribute.path().is_ident("header"), attribute.path().is_ident("complete")) {
                (true, _) if kind == Kind::Tool => {
                    let header: LitStr = attribute.parse_args()?;
                    kept.push(quote!(#[schemars(extend("x-mcp-header" = #header))]));
                }
                (_, true) if kind != Kind::Tool => {
                    let (name, suggest) =
                        (name.unraw().to_string(), attribute.parse_args::<Expr>()?);
                    self.calls.push(quote!(.complete(#name, #suggest)));
                }
                (true, _) => {
                    return Err(Error::new_spanned(
                        attribute,
                        "only a tool's arguments have headers",
                    ));
                }
                (_, true) => {
                    let fix = "MCP completes only prompts and templates; for a tool, use an enum";
                    return Err(Error::new_spanned(attribute, fix));
                }
                _ => kept.push(quote!(#attribute)),
            }
        }
        let shapes = |attribute: &Attribute| {
            ["serde", "schemars"].iter().any(|name| attribute.path().is_ident(name))
        };
        self.constrained |= !is_primitive(&parameter.ty) || attributes.iter().any(shapes);
        self.fields.push(quote!(#(#kept)* #name: #ty));
        Ok(name)
    }
}

fn is_primitive(ty: &Type) -> bool {
    const NAMES: &[&str] = &[
        "str", "String", "bool", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32",
        "u64", "usize",
    ];
    match ty {
        Type::Reference(reference) => is_primitive(&reference.elem),
        // A longer path may lead to another type with the same name.
        Type::Path(path) if path.path.segments.len() == 1 => match &path.path.segments[0] {
            outer if outer.ident == "Option" || outer.ident == "Vec" => {
                type_argument(outer).is_some_and(is_primitive)
            }
            name => NAMES.iter().any(|primitive| name.ident == primitive),
        },
        _ => false,
    }
}

fn beside_args(parameter: &PatType) -> Error {
    Error::new_spanned(
        parameter,
        "`#[args]` takes all the arguments: move the others into its struct",
    )
}

pub(crate) fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ty {
        Type::Path(path) => path.path.segments.last(),
        Type::Group(group) => last_segment(&group.elem),
        _ => None,
    }
}

/// Whether a type such as `Option<&str>` has a reference inside.
fn has_reference(ty: &Type) -> bool {
    matches!(ty, Type::Reference(_))
        || last_segment(ty).and_then(type_argument).is_some_and(has_reference)
}

fn type_argument(segment: &PathSegment) -> Option<&Type> {
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    let GenericArgument::Type(ty) = arguments.args.first()? else { return None };
    Some(ty)
}
