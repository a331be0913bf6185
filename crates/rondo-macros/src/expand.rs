//! Writes the builder call that a function stands for.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Error, Expr, ExprLit, ItemFn, Lit, ReturnType,
    ext::IdentExt,
    parse::{ParseStream, Parser},
    spanned::Spanned,
};

use crate::{
    options::Options,
    parameters::{Parameters, last_segment},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Tool,
    Prompt,
    Resource,
}

pub(crate) fn expand(kind: Kind, options: TokenStream, function: TokenStream) -> TokenStream {
    try_expand(kind, options, function).unwrap_or_else(Error::into_compile_error)
}

fn try_expand(kind: Kind, options: TokenStream, function: TokenStream) -> syn::Result<TokenStream> {
    let Options { uri, name, calls: options } =
        (|input: ParseStream<'_>| Options::parse(kind, input)).parse2(options)?;
    let mut function: ItemFn = syn::parse2(function)?;
    if !function.sig.generics.params.is_empty() {
        let fix = "a handler cannot be generic, since its schema comes from its types: name them";
        return Err(Error::new_spanned(&function.sig.generics, fix));
    }
    let Parameters { fields, whole, values, calls, .. } =
        Parameters::take(kind, &mut function.sig)?;

    let (visibility, ident) = (&function.vis, &function.sig.ident);
    let name = name.unwrap_or_else(|| {
        let name = ident.unraw().to_string();
        quote!(#name)
    });
    let uri = uri.map(|uri| quote!(#uri,));
    let description = description(&function).map(|text| quote!(.description(#text)));
    let (declaration, arguments) = match whole {
        Some(whole) => (None, quote!(#whole)),
        None => {
            let declaration = quote! {
                #[derive(::rondo_mcp::serde::Deserialize, ::rondo_mcp::schemars::JsonSchema)]
                #[serde(crate = "::rondo_mcp::serde")]
                #[schemars(crate = "::rondo_mcp::schemars")]
                struct __Arguments { #(#fields,)* }
            };
            (Some(declaration), quote!(__Arguments))
        }
    };
    let call = match function.sig.asyncness {
        Some(_) => quote!({ let __cx = &__cx; #ident(#(#values),*).await }),
        None => quote!(__cx.blocking(move |__cx| #ident(#(#values),*)).await),
    };
    let (convert, span) = match &function.sig.output {
        ReturnType::Type(_, output) => {
            let fallible = last_segment(output).is_some_and(|segment| segment.ident == "Result");
            (fallible.then(|| quote!(.map_err(::rondo_mcp::Error::from))), output.span())
        }
        ReturnType::Default => (None, ident.span()),
    };
    let (builder, getter) = (
        format_ident!("{kind:?}", span = span),
        format_ident!("{}", format!("{kind:?}").to_lowercase()),
    );
    let handler = quote!(|__cx: ::rondo_mcp::Context, __arguments: #arguments| async move { (#call)#convert });
    // With the span of the return type, an error about that type points at it.
    let entry = quote_spanned!(span=> ::rondo_mcp::#builder::new(#uri #name, #handler));
    let about = format!("The {getter} that the function `{ident}` handles.");
    Ok(quote! {
        #function

        // A type and a function may share a name, so one `use` brings both.
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility enum #ident {}

        impl #ident {
            #[doc = #about]
            #[allow(unused_variables, unused_parens)]
            #visibility fn #getter() -> ::rondo_mcp::#builder {
                #declaration
                #entry #description #(#calls)* #(#options)*
            }
        }
    })
}

fn description(function: &ItemFn) -> Option<String> {
    let docs = function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines =
        docs.filter_map(|attribute| match &attribute.meta.require_name_value().ok()?.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        });
    let lines: Vec<_> = lines.map(|line| line.trim_prefix(' ').to_owned()).collect();
    Some(lines.join("\n").trim().to_owned()).filter(|text| !text.is_empty())
}
