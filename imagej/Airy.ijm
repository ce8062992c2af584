// Runs airy on the current image, and opens the result.
//
// The arguments, such as "image --op label", come from a dialog or from
// runMacro("Airy.ijm", arguments). airy must be on the PATH, or be named by $AIRY.
// Blanks part the words, except inside quotes. No shell reads them.

args = getArgument();
if (args == "") {
  Dialog.create("airy");
  Dialog.addString("Arguments", call("ij.Prefs.get", "airy.arguments", "image --op gaussian:sigma=1"), 60);
  Dialog.show();
  args = Dialog.getString();
  call("ij.Prefs.set", "airy.arguments", args);
}

words = splitWords(args);
title = getTitle();
base = getDirectory("temp") + "airy" + getTime() + "-" + floor(random * 1e9);
run("Duplicate...", "duplicate");
saveAs("Tiff", base + "-in.tif");
close();
// exec takes no array, so the shell cuts one argument at its line ends, and expands nothing in it.
script = "set -f; IFS='\n'; \"${AIRY:-airy}\" $1 \"$0-in.tif\" -o \"$0-out.tif\" 2>&1";
text = exec("sh", "-c", script, base, words);
deleted = File.delete(base + "-in.tif");
if (!File.exists(base + "-out.tif")) {
  deleted = exec("sh", "-c", "rm -rf \"$0-out.tif.partial\"*", base);
  exit(text);
}
open(base + "-out.tif");
deleted = File.delete(base + "-out.tif");
rename("airy-" + title);

// Returns a word on each line, without its quotes.
function splitWords(line) {
  result = "";
  quote = "";
  for (i = 0; i < lengthOf(line); i++) {
    letter = substring(line, i, i + 1);
    if (quote == "" && (letter == "'" || letter == "\"")) {
      quote = letter;
    } else if (letter == quote) {
      quote = "";
    } else if (quote == "" && (letter == " " || letter == "\t")) {
      result = result + "\n";
    } else if (quote != "" && letter == "\n") {
      exit("airy: a quoted argument holds a line break");
    } else {
      result = result + letter;
    }
  }
  if (quote != "") exit("airy: the arguments lack a closing " + quote);
  return result;
}
