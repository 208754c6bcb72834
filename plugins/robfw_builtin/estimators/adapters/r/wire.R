# Values to and from Python, in the part of R's own format that wire.py knows.

# Doubles with dimensions, texts, and lists with names. What has no counterpart in Python becomes the name of
# its class, so that it is not lost in silence.
simplified <- function(value) {
  if (is.list(value)) {
    lapply(unclass(value), simplified)
  } else if (is.numeric(value) || is.logical(value)) {
    `dim<-`(as.double(value), unname(dim(value)))
  } else if (is.character(value)) {
    enc2utf8(as.character(value))
  } else if (inherits(value, "Matrix")) {
    simplified(as.matrix(value))
  } else if (!is.null(value)) {
    class(value)[1L]
  }
}

read_file <- function(path) {
  from <- file(path, "rb", raw = TRUE)
  on.exit(close(from))
  unserialize(from)
}

# Over what is there: some file systems write a file through to the disk if it has been emptied.
write_file <- function(value, path) {
  to <- file(path, "r+b", raw = TRUE)
  on.exit(close(to))
  serialize(simplified(value), to, version = 2L)
}
