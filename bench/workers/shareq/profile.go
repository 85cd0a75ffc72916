//go:build profile

package main

import "github.com/shareq-go/shareq/bench/internal/profile"

func init() { startProfile = profile.Start }
