//! Office equations as LaTeX. The library joins their characters, so that ½ would read as 12.

use chatdock_sdk::Result;
use document::xml::{Edit, Element, Visit, escape_text};

/// Replaces the visited `m:oMath` with an equation whose only run is its LaTeX.
pub fn rewrite_equation(visit: &mut Visit<'_, '_>) -> Result<Edit> {
    let (prefix, equation) = (visit.prefix(), visit.read_element()?);
    let latex = escape_text(convert_children(&equation).trim());
    Ok(Edit::Replace(equation.wrap_xml(&format!("<{prefix}r><{prefix}t>${latex}$</{prefix}t></{prefix}r>"))))
}

fn convert_children(element: &Element) -> String {
    element.children().map(convert_element).collect()
}

fn convert_element(element: &Element) -> String {
    let argument = |name| element.find_child(name).map(convert_children).unwrap_or_default();
    let property =
        |name| element.children().find(|child| child.name().ends_with("Pr"))?.find_child(name)?.get_attribute("val");
    let symbol = |name, default: &str| property(name).unwrap_or_else(|| default.to_owned());
    let script = |sign, name| match argument(name) {
        text if text.is_empty() => text,
        text => format!("{sign}{{{text}}}"),
    };
    let scripts = || script('_', "sub") + &script('^', "sup");
    let join = |parent: &Element, separator: &str| {
        parent.children().filter(|child| child.name() == "e").map(convert_children).collect::<Vec<_>>().join(separator)
    };
    match element.name() {
        "t" => element.collect_text(),
        "del" => String::new(),
        "f" if property("type").as_deref() == Some("noBar") => {
            format!(r"{{{} \atop {}}}", argument("num"), argument("den"))
        }
        "f" => format!(r"\frac{{{}}}{{{}}}", argument("num"), argument("den")),
        "sSub" | "sSup" | "sSubSup" => argument("e") + &scripts(),
        "sPre" => format!("{{}}{}{}", scripts(), argument("e")),
        "rad" => match argument("deg").as_str() {
            "" => format!(r"\sqrt{{{}}}", argument("e")),
            degree => format!(r"\sqrt[{degree}]{{{}}}", argument("e")),
        },
        "nary" => format!("{}{} {}", symbol("chr", "∫"), scripts(), argument("e")),
        "d" => symbol("begChr", "(") + &join(element, &symbol("sepChr", "|")) + &symbol("endChr", ")"),
        "func" => format!("{} {}", argument("fName"), argument("e")),
        "limLow" => argument("e") + &script('_', "lim"),
        "limUpp" => argument("e") + &script('^', "lim"),
        "acc" => argument("e") + &symbol("chr", "\u{302}"),
        "bar" if property("pos").as_deref() == Some("top") => format!(r"\overline{{{}}}", argument("e")),
        "bar" => format!(r"\underline{{{}}}", argument("e")),
        "eqArr" => join(element, r" \\ "),
        "m" => {
            let rows: Vec<_> =
                element.children().filter(|child| child.name() == "mr").map(|row| join(row, " & ")).collect();
            format!(r"\begin{{matrix}}{}\end{{matrix}}", rows.join(r" \\ "))
        }
        _ => convert_children(element),
    }
}
