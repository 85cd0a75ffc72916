package web_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/shareq-go/shareq/web"
)

func Example() {
	broker := kfake.MustCluster(kfake.NumBrokers(1))
	defer broker.Close()

	ui, err := web.New(web.Config{
		Brokers: broker.ListenAddrs(),
		Authorize: func(r *http.Request) (web.User, error) {
			name := r.Header.Get("X-Forwarded-User") // from a proxy that no request can get around
			if name == "" {
				return web.User{}, errors.New("not signed in")
			}
			return web.User{Name: name, CanChange: name == "ada"}, nil
		},
	})
	if err != nil {
		panic(err)
	}
	defer ui.Close()
	routes := http.NewServeMux()
	routes.Handle("/admin/jobs/", ui)

	for _, user := range []string{"ada", ""} {
		request, response := httptest.NewRequest(http.MethodGet, "/admin/jobs/", nil), httptest.NewRecorder()
		request.Header.Set("X-Forwarded-User", user)
		routes.ServeHTTP(response, request)
		fmt.Println(response.Code)
	}
	// Output:
	// 200
	// 403
}
