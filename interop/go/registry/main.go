// Command registry runs franz-go's schema registry client, before and after a node is killed.
//
//	registry BOOTSTRAP URLS
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"os"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

var ctx = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func expect[T any](found, wanted T) {
	if !reflect.DeepEqual(found, wanted) {
		log.Panicf("found %+v, wanted %+v", found, wanted)
	}
}

func codeOf(err error) int {
	var refusal *sr.ResponseError
	if !errors.As(err, &refusal) {
		log.Panicf("wanted a refusal, found %v", err)
	}
	return refusal.ErrorCode
}

func connect() *sr.Client {
	options := []sr.ClientOpt{sr.URLs(strings.Split(os.Args[2], ",")...)}
	if user, isSecured := os.LookupEnv("INTEROP_USER"); isSecured {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(os.Getenv("INTEROP_AUTHORITY"))))
		options = append(options, sr.DialTLSConfig(&tls.Config{RootCAs: roots}), sr.BasicAuth(user, os.Getenv("INTEROP_PASSWORD")))
	}
	return must(sr.NewClient(options...))
}

// exercise returns the schemas that it leaves registered.
func exercise(client *sr.Client, era string) []sr.SubjectSchema {
	part, whole := "go/"+era+" part.proto", "go-"+era+"-value"
	money := must(client.CreateSchema(ctx, part, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Money_` + era + ` {}`}))
	order := func(fields string) sr.Schema {
		references := []sr.SchemaReference{{Name: "money.proto", Subject: part, Version: money.Version}}
		text := `syntax = "proto3"; import "money.proto"; message Order { Money_` + era + ` price = 1; ` + fields + ` }`
		return sr.Schema{Type: sr.TypeProtobuf, Schema: text, References: references}
	}
	first := must(client.CreateSchema(ctx, whole, order("int32 count = 2;")))
	second := must(client.CreateSchema(ctx, whole, order("int64 count = 2;")))
	expect([]int{first.Version, second.Version, second.ID - first.ID}, []int{1, 2, 1})
	expect(must(client.LookupSchema(ctx, whole, order("int32  count=2;"))), first)
	expect(must(client.Schemas(ctx, whole)), []sr.SubjectSchema{first, second})
	expect(len(must(client.SchemaReferences(ctx, part, money.Version))), 2)

	verdict := must(client.CheckCompatibility(sr.WithParams(ctx, sr.Verbose), whole, -1, order("string count = 2;")))
	expect([]bool{verdict.Is, strings.Contains(verdict.Messages[0], "/Order/count")}, []bool{false, true})
	_, err := client.CreateSchema(ctx, whole, order("string count = 2;"))
	expect(codeOf(err), 409)
	_, err = client.DeleteSubject(ctx, part, sr.SoftDelete)
	expect(codeOf(err), 42206)

	expect(client.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatFullTransitive}, whole)[0].Err, nil)
	expect(client.Compatibility(ctx, whole)[0].Level, sr.CompatFullTransitive)
	expect(client.SetMode(ctx, sr.ModeReadOnly, whole)[0].Mode, sr.ModeReadOnly)
	expect(codeOf(client.DeleteSchema(ctx, whole, 2, sr.SoftDelete)), 42205)
	expect(client.ResetMode(ctx, whole)[0].Err, nil)
	expect(client.DeleteSchema(ctx, whole, 2, sr.SoftDelete), nil)
	expect(client.DeleteSchema(ctx, whole, 2, sr.HardDelete), nil)
	_, err = client.SchemaByVersion(ctx, whole, 2)
	expect(codeOf(err), 40402)
	return []sr.SubjectSchema{money, first}
}

func main() {
	client := connect()
	before := exercise(client, "before")
	fmt.Println("kill")
	must(fmt.Scanln(new(string)))
	after := exercise(client, "after")
	expect(after[0].ID, before[1].ID+2)
	for _, registered := range append(before, after...) {
		expect(must(client.SchemaByID(ctx, registered.ID)), registered.Schema)
	}
}
