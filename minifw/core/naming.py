"""The name of the package in what is printed, such as a dtype. Under the aliases it is `torch`."""

package = "minifw"
