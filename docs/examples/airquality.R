# Makes airquality.json, airquality.csv and airquality.rds. The data is R's datasets::airquality.
data <- na.omit(airquality)
rf <- ranger::ranger(Ozone ~ ., data, num.trees = 200, keep.inbag = TRUE, seed = 1)

jsonlite::write_json(rf, "airquality.json", digits = I(17), auto_unbox = TRUE, force = TRUE)
write.csv(data, "airquality.csv", row.names = FALSE)

set.seed(1)
rf <- randomForest::randomForest(Ozone ~ ., data, ntree = 200, keep.inbag = TRUE)
saveRDS(rf, "airquality.rds", compress = "xz")
