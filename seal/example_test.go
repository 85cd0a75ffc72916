package seal_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/shareq-go/shareq/seal"
)

func ExampleDir() {
	folder, err := os.MkdirTemp("", "keys")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	keys := seal.Dir(folder) // for shareq.WithSeal, and for the field Seal of a worker

	first, _ := keys.Create("acme") // when the customer signs up
	_, _ = keys.Rotate("acme")
	_, err = keys.Key(context.Background(), "acme", first)
	fmt.Println("an earlier key:", err)

	_ = keys.Erase("acme") // when the customer asks to be forgotten
	_, err = keys.Key(context.Background(), "acme", first)
	fmt.Println("erased:", errors.Is(err, seal.ErrErased))
	// Output:
	// an earlier key: <nil>
	// erased: true
}
