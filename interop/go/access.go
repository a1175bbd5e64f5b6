package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"
)

// login is what a secured cluster asks of a client. See ../README.md.
type login struct {
	tls            *tls.Config
	user, password string
}

// readLogin returns nil if the cluster is open.
func readLogin() (*login, error) {
	user, isSecured := os.LookupEnv("INTEROP_USER")
	if !isSecured {
		return nil, nil
	}
	authority, err := os.ReadFile(os.Getenv("INTEROP_AUTHORITY"))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return &login{&tls.Config{RootCAs: roots}, user, os.Getenv("INTEROP_PASSWORD")}, nil
}
