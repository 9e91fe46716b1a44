// A browser that loads the link ahead of a click must not use it up.
const signIn = () => document.getElementById("signin").submit();
if (document.prerendering) document.addEventListener("prerenderingchange", signIn);
else signIn();
