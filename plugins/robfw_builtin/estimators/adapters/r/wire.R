# Values as bytes, to and from Python. wire.py describes the format.

NULL_KIND <- 0L
LOGICAL_KIND <- 1L
NUMERIC_KIND <- 2L
CHARACTER_KIND <- 3L
LIST_KIND <- 4L

read_integers <- function(from, count) readBin(from, "integer", count, size = 4L, endian = "little")

read_texts <- function(from, count) {
  texts <- character(count)
  for (i in seq_len(count)) texts[i] <- rawToChar(readBin(from, "raw", read_integers(from, 1L)))
  Encoding(texts) <- "UTF-8"
  texts
}

read_value <- function(from) {
  header <- read_integers(from, 4L)
  kind <- header[1L]
  count <- header[2L]
  if (kind == NULL_KIND) return(NULL)
  dimensions <- if (header[3L]) read_integers(from, header[3L])
  names <- if (header[4L]) read_texts(from, count)
  if (kind == CHARACTER_KIND) return(read_texts(from, count))
  if (kind == LIST_KIND) return(`names<-`(lapply(seq_len(count), function(i) read_value(from)), names))
  numbers <- readBin(from, "double", count, endian = "little")
  `dim<-`(if (kind == LOGICAL_KIND) numbers != 0 else numbers, dimensions)
}

integer_bytes <- function(numbers) writeBin(as.integer(numbers), raw(), size = 4L, endian = "little")

text_bytes <- function(texts) {
  lapply(enc2utf8(texts), function(text) c(integer_bytes(length(bytes <- charToRaw(text))), bytes))
}

# A nested list of raw vectors. What has no counterpart in Python, such as a function, goes as NULL.
value_bytes <- function(value) {
  value <- if (is.atomic(value) || is.list(value)) unclass(value)
  count <- length(value)
  if (is.numeric(value) || is.logical(value)) {
    header <- c(NUMERIC_KIND, count, length(dim(value)), 0L, dim(value))
    list(integer_bytes(header), writeBin(as.double(value), raw(), endian = "little"))
  } else if (is.character(value)) {
    list(integer_bytes(c(CHARACTER_KIND, count, 0L, 0L)), text_bytes(value))
  } else if (is.list(value)) {
    is_named <- !is.null(names(value))
    header <- integer_bytes(c(LIST_KIND, count, 0L, is_named))
    list(header, if (is_named) text_bytes(names(value)), lapply(value, value_bytes))
  } else {
    integer_bytes(c(NULL_KIND, 0L, 0L, 0L))
  }
}

read_file <- function(path) {
  from <- file(path, "rb", raw = TRUE)
  on.exit(close(from))
  read_value(from)
}

write_file <- function(value, path) writeBin(unlist(value_bytes(value), use.names = FALSE), path)
