# Telling Python of the files that a fit uses, so that its results go stale when one of them changes.
#
# R has no hook for this. But source, read.csv, scan, readRDS, load and their like all open a connection.

CONNECTIONS <- c("file", "gzfile", "bzfile", "xzfile", "unz")

# Returns a function that evaluates its argument, and meanwhile prints a line for each file that is used.
file_watcher <- function(secret) {
  is_watching <- FALSE
  seen <- held <- character()

  note <- function(paths, how, hold = FALSE) {
    if (!is_watching || !is.character(paths)) return()
    for (path in users_paths(paths)) {
      line <- sprintf("%s %s %s\n", secret, how, paste(charToRaw(enc2native(path)), collapse = ""))
      if (line %in% seen) next
      seen <<- c(seen, line)
      # At once if possible, since R may crash, and the file be what is then mended.
      if (hold || sink.number(type = "message") != 2L) held <<- c(held, line) else cat(line, file = stderr())
    }
  }
  # A connection with no mode may yet be written to, which Python can tell once the fit is over.
  note_connection <- function(path, mode) {
    note(path, if (isTRUE(grepl("^[wa]", mode))) "written" else "read", hold = identical(mode, ""))
  }

  for (name in CONNECTIONS) begin_with(name, as.call(list(note_connection, quote(description), quote(open))))
  for (name in c("list.files", "dir")) begin_with(name, as.call(list(note, quote(path), "listed")))
  begin_with("dyn.load", as.call(list(note, quote(x), "read")))

  function(code) {
    is_watching <<- TRUE
    on.exit({
      is_watching <<- FALSE
      sink(type = "message")
      cat(held, sep = "", file = stderr())
      seen <<- held <<- character()
    })
    code
  }
}

# Absolute, and without R's own files and its packages', for which their versions stand.
users_paths <- function(paths) {
  paths <- path.expand(sub("^file://", "", paths[!is.na(paths)]))
  paths <- paths[!paths %in% c("", "stdin", "clipboard") & !grepl("://", paths, fixed = TRUE)]
  is_relative <- !grepl("^([/\\\\]|[A-Za-z]:)", paths)
  paths[is_relative] <- file.path(getwd(), paths[is_relative])
  own <- paste0(c(R.home(), .libPaths(), tempdir()), "/")
  Filter(function(path) !any(startsWith(paste0(path, "/"), own)), paths)
}

# Has one of base R's functions make this call first, whoever calls it.
begin_with <- function(name, first) {
  watched <- get(name, baseenv())
  body(watched) <- call("{", first, body(watched))
  unlockBinding(name, baseenv())
  assign(name, watched, baseenv())
  lockBinding(name, baseenv())
}
