# Writes visits.rda: invented visits in a tibble, beside other objects.
visits <- data.frame(
  subject = c("007", "007", "NA"),
  date = as.Date(c("2011-04-03", "2015-04-23", "2012-01-05")),
  sex = factor(c("F", "F", "M")),
  dx = c("MCI", "AD", "CN"),
  volume = c(1234.5, NA, -0.25),
  grade = ordered(c("mild", "severe", "none"), c("none", "mild", "severe")),
  seen = as.POSIXct(c("2011-04-03 09:00", NA, "2012-01-05 10:00"), tz = "UTC"),
  delay = as.difftime(c(0, 1481, 0), units = "days")
)
class(visits) <- c("tbl_df", "tbl", "data.frame")
n <- 3L
other <- data.frame(x = 1.5)
save(n, visits, other, file = "visits.rda")
