// Fills in RFC 6570 templates with what a person types.

const EXPRESSION = /\{([+#./;?&]?)([^{}]*)\}/g;

/** @type {Record<string, [first: string, separator: string]>} */
const OPERATORS = {
  "": ["", ","],
  "+": ["", ","],
  "#": ["#", ","],
  ".": [".", "."],
  "/": ["/", "/"],
  ";": [";", ";"],
  "?": ["?", "&"],
  "&": ["&", "&"],
};

const nameOf = (/** @type {string} */ variable) => variable.replace(/[*:].*/, "");

export const variables = (/** @type {string} */ template) => [
  ...new Set(
    [...template.matchAll(EXPRESSION)].flatMap((match) => match[2].split(",").map(nameOf)),
  ),
];

/** @type {(value: string, keepsReserved: boolean) => string} */
function encode(value, keepsReserved) {
  const escape = (/** @type {string} */ mark) =>
    `%${mark.charCodeAt(0).toString(16).toUpperCase()}`;
  if (!keepsReserved) return encodeURIComponent(value).replace(/[!'()*]/g, escape);
  return encodeURI(value).replace(/%(5B|5D|25(?=[\dA-Fa-f]{2}))/g, decodeURIComponent);
}

/**
 * An exploded variable is typed with its separator, as `a/b` for `{/path*}`.
 * @type {(template: string, values: Record<string, unknown>) => string}
 */
export function expand(template, values) {
  return template.replace(
    EXPRESSION,
    (_, /** @type {string} */ operator, /** @type {string} */ list) => {
      const [first, separator] = OPERATORS[operator];
      const parts = list.split(",").flatMap((variable) => {
        const name = nameOf(variable);
        if (!Object.hasOwn(values, name)) return [];
        const length = Number(variable.split(":")[1] ?? Infinity);
        const value = [...String(values[name])].slice(0, length).join("");
        const prefix = /[;?&]/.test(operator) ? `${name}=` : "";
        const items = variable.endsWith("*") ? value.split(separator) : [value];
        return items.map((item) => prefix + encode(item, /[+#]/.test(operator)));
      });
      return parts.length ? first + parts.join(separator) : "";
    },
  );
}
