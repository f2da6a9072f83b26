// Follows the link of a device flow, and submits each of the provider's forms as that person.
const [link, person] = process.argv.slice(2);
const cookies = new Map();

let [url, body] = [link, undefined];
for (let step = 0; step < 20; step++) {
  const cookie = [...cookies].map((pair) => pair.join("=")).join("; ");
  const response = await fetch(url, { method: body ? "POST" : "GET", body, headers: { cookie }, redirect: "manual" });
  for (const line of response.headers.getSetCookie()) cookies.set(...line.match(/^([^=]+)=([^;]*)/).slice(1));
  if (response.headers.has("location")) {
    [url, body] = [new URL(response.headers.get("location"), url), undefined];
    continue;
  }
  const page = await response.text();
  if (page.includes("Sign-in Success")) process.exit(0);
  const form = page.match(/<form[^>]* action="([^"]+)".*?<\/form>/s);
  if (!form) throw new Error(`no form in ${page}`);
  const hidden = form[0].matchAll(/<input type="hidden" name="([^"]+)" value="([^"]*)"/g);
  body = new URLSearchParams([...hidden].map((field) => field.slice(1)));
  if (form[0].includes('name="login"')) {
    body.set("login", person);
    body.set("password", "any");
  }
  url = new URL(form[1], url);
}
throw new Error("the forms do not end");
