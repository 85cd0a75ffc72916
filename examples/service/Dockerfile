# The build context is the root of the repository.
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -o /out/ ./examples/service ./cmd/shareq

FROM alpine:3
COPY --from=build /out/ /usr/local/bin/
USER nobody
CMD ["service"]
