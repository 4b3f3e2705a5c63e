// Runs before the first paint. The choice is stored where Flower's own pages keep theirs.
(() => {
  const KEY = "flower-theme";
  const CHOICES = ["system", "light", "dark"];
  const system = matchMedia("(prefers-color-scheme: dark)");
  let choice = "system";
  try {
    choice = CHOICES.find((name) => name === localStorage.getItem(KEY)) ?? choice;
  } catch {
    // Storage is off: follow the system.
  }

  function apply() {
    document.documentElement.dataset.theme = choice === "system" ? (system.matches ? "dark" : "light") : choice;
    document.getElementById("theme")?.replaceChildren(`Theme: ${choice}`);
  }

  apply();
  system.addEventListener("change", apply);
  document.addEventListener("DOMContentLoaded", () => {
    apply();
    document.getElementById("theme").addEventListener("click", () => {
      choice = CHOICES[(CHOICES.indexOf(choice) + 1) % CHOICES.length];
      apply();
      try {
        if (choice === "system") localStorage.removeItem(KEY);
        else localStorage.setItem(KEY, choice);
      } catch {
        // The choice lasts for this page only.
      }
    });
  });
})();
