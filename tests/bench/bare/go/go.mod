module example/bare

go 1.24
